"""GPT-2, a language model. Its layers are named as in the published weights; the default sizes are DistilGPT2's."""

import difftool as dt
import difftool.nn.functional as F
from difftool import nn

REPOSITORY = "distilbert/distilgpt2"


class Attention(nn.Module):
    """Each position gathers from itself and from the positions before it."""

    def __init__(self, width, heads):
        super().__init__()
        self.heads = heads
        self.c_attn = nn.Linear(width, 3 * width)
        self.c_proj = nn.Linear(width, width)

    def forward(self, x):
        query, key, value = (part.unflatten(2, (self.heads, -1)).transpose(1, 2) for part in self.c_attn(x).chunk(3, 2))
        gathered = F.scaled_dot_product_attention(query, key, value, is_causal=True)
        return self.c_proj(gathered.transpose(1, 2).flatten(2))


class MLP(nn.Module):
    """Works on each position by itself."""

    def __init__(self, width):
        super().__init__()
        self.c_fc = nn.Linear(width, 4 * width)
        self.c_proj = nn.Linear(4 * width, width)

    def forward(self, x):
        return self.c_proj(F.gelu(self.c_fc(x), approximate="tanh"))


class Block(nn.Module):
    def __init__(self, width, heads):
        super().__init__()
        self.ln_1 = nn.LayerNorm(width)
        self.attn = Attention(width, heads)
        self.ln_2 = nn.LayerNorm(width)
        self.mlp = MLP(width)

    def forward(self, x):
        x = x + self.attn(self.ln_1(x))
        return x + self.mlp(self.ln_2(x))


class GPT2(nn.Module):
    """From tokens of shape (batch, position) to logits for the token that follows each."""

    def __init__(self, vocabulary=50257, positions=1024, width=768, heads=12, layers=6):
        super().__init__()
        self.wte = nn.Embedding(vocabulary, width)
        self.wpe = nn.Embedding(positions, width)
        self.h = nn.ModuleList(Block(width, heads) for _ in range(layers))
        self.ln_f = nn.LayerNorm(width)

    def forward(self, tokens):
        return self.from_vectors(self.wte(tokens))

    def from_vectors(self, vectors):
        """The model after its lookup table. Tokens are integers and have no gradient, but their vectors do."""
        x = vectors + self.wpe(dt.arange(vectors.shape[1], device=vectors.device))
        for block in self.h:
            x = block(x)
        return F.linear(self.ln_f(x), self.wte.weight)  # The same table reads tokens in and scores them.

    @dt.no_grad()
    def generate(self, tokens, count):
        """A list of tokens, continued `count` times by the most likely next one."""
        tokens = list(tokens)
        for _ in range(count):
            context = dt.tensor([tokens[-self.wpe.num_embeddings :]], device=self.wte.weight.device)
            tokens.append(self(context)[0, -1].argmax().item())
        return tokens

    def load_published(self, weights):
        """Take the tensors of the repository's `model.safetensors`, and switch to inference."""
        # The file also holds each block's causal mask, and has the dense layers' matrices as (input, output).
        state = {
            name.removeprefix("transformer."): tensor.T if ".c_" in name and tensor.ndim == 2 else tensor
            for name, tensor in weights.items()
            if not name.endswith(".attn.bias")
        }
        self.load_state_dict(state, assign=True)
        return self.eval()
