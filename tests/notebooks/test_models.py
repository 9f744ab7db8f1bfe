"""The course's ResNet-18 and GPT-2 give the same results as the same source does under PyTorch."""

import inspect
import re
import types

import numpy as np
import pytest

import difftool as dt
from notebooks.models import gpt2, published, resnet
from notebooks.models.tokenizer import Tokenizer
from tests.harness import normal


def fetch(*where):
    try:
        return published.fetch(*where)
    except published.UnavailableError as error:
        pytest.skip(str(error))


def under_pytorch(module):
    """The module, with nothing but its imports changed."""
    twin = types.ModuleType(module.__name__)
    exec(re.sub(r"(?m)^(import|from) difftool", r"\1 torch", inspect.getsource(module)), vars(twin))
    return twin


def with_published_weights(module, name):
    path = fetch(module.REPOSITORY)
    from safetensors.torch import load_file

    ours = getattr(module, name)().load_published(dt.load(path))
    theirs = getattr(under_pytorch(module), name)().load_published(load_file(path))
    return ours.requires_grad_(False), theirs.requires_grad_(False)


def assert_near(ours, theirs, tolerance):
    """Each pair differs by a small part of its length. Rounding can flip a relu, so single elements may differ more."""
    for got, want in zip(ours, theirs, strict=True):
        got, want = got.detach().numpy(), want.detach().numpy()
        assert (got.shape, got.dtype) == (want.shape, want.dtype)
        assert np.linalg.norm(got - want) < tolerance * np.linalg.norm(want)


@pytest.fixture(scope="module")
def tokenizer():
    return Tokenizer.from_files(fetch(gpt2.REPOSITORY, "vocab.json"), fetch(gpt2.REPOSITORY, "merges.txt"))


def test_published_resnet(torch):
    logits, gradients = [], []
    for T, model in zip((dt, torch), with_published_weights(resnet, "ResNet18")):
        images = T.tensor(normal(2, 3, 224, 224), dtype=T.float32, requires_grad=True)
        logits.append(model(images))
        T.nn.functional.cross_entropy(logits[-1], T.tensor([7, 985])).backward()
        gradients.append(images.grad)
    assert_near(logits[:1], logits[1:], 1e-5)
    assert_near(gradients[:1], gradients[1:], 1e-2)


def test_published_gpt2(torch, tokenizer):
    tokens = tokenizer.encode("Monday, Tuesday, Wednesday, Thursday, Friday,")
    seen = []
    for T, model in zip((dt, torch), with_published_weights(gpt2, "GPT2")):
        vectors = model.wte(T.tensor([tokens[:-1]])).requires_grad_()
        logits = model.from_vectors(vectors)
        T.nn.functional.cross_entropy(logits[0], T.tensor(tokens[1:])).backward()
        seen.append([logits, vectors.grad])
        # Agreement alone would not show a mistake in the model itself.
        assert tokenizer.decode(model.generate(tokens, 1)).endswith("Friday, Saturday")
    assert_near(*seen, 1e-3)


@pytest.mark.parametrize(
    ("module", "build", "inputs"),
    [
        (resnet, lambda m: m.stage(3, 4, stride=2), normal(2, 3, 7, 6)),
        (gpt2, lambda m: m.GPT2(vocabulary=11, positions=6, width=8, heads=2, layers=2), np.array([[1, 5, 1, 10]] * 2)),
    ],
    ids=["resnet", "gpt2"],
)
def test_parameter_gradients_in_training(module, build, inputs, torch):
    ours, theirs = build(module).double(), build(under_pytorch(module)).double()
    theirs.load_state_dict({name: torch.tensor(each.numpy()) for name, each in ours.state_dict().items()})
    seen = []
    for T, model in ((dt, ours), (torch, theirs)):
        out = model(T.tensor(inputs))
        out.sin().sum().backward()
        seen.append([out, *(each.grad for each in model.parameters())])
    assert_near(*seen, 1e-9)


def test_the_tokenizer_merges_whole_words(tokenizer):
    pieces = [tokenizer.decode([token]) for token in tokenizer.encode("The cat's 42 hats")]
    assert pieces == ["The", " cat", "'s", " 42", " hats"]


def test_any_text_survives_the_tokenizer():
    text = "naïve_x²  ∂f/∂x = 3\n\t🙂 "
    assert Tokenizer().decode(Tokenizer().encode(text)) == text


def test_a_file_that_cannot_be_had_says_why(monkeypatch, tmp_path):
    hub = pytest.importorskip("huggingface_hub")
    monkeypatch.setattr(hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(hub.constants, "HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(published.UnavailableError, match="could not be downloaded"):
        published.fetch(resnet.REPOSITORY)
