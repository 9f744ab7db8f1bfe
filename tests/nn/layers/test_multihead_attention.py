import numpy as np
import pytest

import difftool as dt
from tests.harness import normal
from tests.nn.against_torch import Constant, assert_same, both_raise, combinations, twins, twins_agree

CAUSAL = ~np.tri(3, 4, dtype=bool)


@pytest.mark.parametrize(
    "settings",
    [{}, {"batch_first": True, "bias": False}, {"kdim": 5, "vdim": 2}, {"add_bias_kv": True, "add_zero_attn": True}],
    ids=str,
)
@pytest.mark.parametrize("batch", [(), (2,)])
def test_masks_and_weights(settings, batch):
    def sequence(length, width, seed):
        shape = (*batch, length) if settings.get("batch_first") else (length, *batch)
        return normal(*shape, width, seed=seed)

    pair = twins(lambda nn: nn.MultiheadAttention(6, 3, **settings))
    inputs = sequence(3, 6, 0), sequence(4, settings.get("kdim", 6), 1), sequence(4, settings.get("vdim", 6), 2)
    padding = np.array([[False, False, True, False], [False, True, True, True]])
    for options in combinations(
        attn_mask=[None, CAUSAL, Constant(normal(6 if batch else 3, 3, 4))],
        key_padding_mask=[None, padding if batch else padding[0]],
        need_weights=[False, True],
    ):
        twins_agree(pair, *inputs, **options)
    twins_agree(pair, *inputs, average_attn_weights=False)
    twins_agree(pair, *inputs, attn_mask=CAUSAL, is_causal=True, need_weights=False)


def test_self_attention(torch):
    seen = []
    for library, layer in zip((dt, torch), twins(lambda nn: nn.MultiheadAttention(6, 2, dropout=0.5).eval())):
        x = library.tensor(normal(3, 2, 6), requires_grad=True)
        out, weights = layer(x, x, x)
        (out.sin().sum() + weights.square().sum()).backward()
        seen.append([out, weights, x.grad, layer.in_proj_weight.grad])
    assert_same(*seen)


def test_dropout_acts_on_the_weights_in_training():
    x = dt.zeros(4, 20, 2)
    _, weights = dt.nn.MultiheadAttention(2, 1, dropout=0.5)(x, x, x)
    assert set(weights.flatten().tolist()) == {0, 0.5}


@pytest.mark.parametrize(
    "masks",
    [{"attn_mask": (3, 2)}, {"attn_mask": (2, 3, 3)}, {"attn_mask": (3,)}, {"key_padding_mask": (3, 2)}],
    ids=str,
)
def test_masks_of_the_wrong_shape(masks):
    def attend(T):
        x = T.zeros(3, 2, 4)
        T.nn.MultiheadAttention(4, 2)(x, x, x, **{name: T.zeros(shape) for name, shape in masks.items()})

    both_raise(attend)
