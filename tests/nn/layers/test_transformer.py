import numpy as np
import pytest

import difftool as dt
from tests.harness import normal
from tests.nn.against_torch import both_raise, twins, twins_agree

FUTURE = np.triu(np.ones((3, 3), bool), 1)
PADDING = np.array([[False, False, True], [False, False, False], [False, True, True]])


@pytest.mark.parametrize(
    "options", [{}, {"norm_first": True, "activation": "gelu"}, {"batch_first": True, "bias": False}]
)
@pytest.mark.parametrize("masks", [(), (FUTURE,), (None, PADDING), (FUTURE, None, True), (FUTURE, PADDING)])
def test_an_encoder_agrees_with_pytorchs(options, masks):
    def build(nn):
        layer = nn.TransformerEncoderLayer(4, 2, 6, 0.0, **options)
        return nn.TransformerEncoder(layer, 2, nn.LayerNorm(4), enable_nested_tensor=False)

    twins_agree(twins(build), normal(3, 3, 4), *masks)


@pytest.mark.parametrize("options", [{}, {"norm_first": True, "batch_first": True, "bias": False}])
@pytest.mark.parametrize(
    "masks",
    [
        {},
        {"tgt_mask": FUTURE, "src_key_padding_mask": PADDING, "memory_key_padding_mask": PADDING},
        {"src_mask": FUTURE, "tgt_key_padding_mask": PADDING, "memory_mask": FUTURE.T.copy()},
        {"tgt_mask": FUTURE, "tgt_is_causal": True, "memory_mask": FUTURE, "memory_is_causal": True},
    ],
)
@pytest.mark.filterwarnings("ignore:enable_nested_tensor")
def test_a_whole_transformer_agrees_with_pytorchs(options, masks):
    ours, theirs = pair = twins(lambda nn: nn.Transformer(4, 2, 1, 2, 6, 0.0, **options))
    assert repr(ours) == repr(theirs).replace("NonDynamicallyQuantizable", "")
    twins_agree(pair, normal(3, 3, 4), normal(3, 3, 4, seed=1), **masks)


def test_the_layers_of_a_transformer_start_apart():
    first, second = (layer.linear1.weight for layer in dt.nn.Transformer(8, 2, 1, 2, 100).decoder.layers)
    assert not first.equal(second)
    assert first.abs().max().item() == pytest.approx((6 / 108) ** 0.5, rel=0.02)


def test_the_causal_mask(torch):
    ours, theirs = (lib.nn.Transformer.generate_square_subsequent_mask(3).numpy() for lib in (dt, torch))
    np.testing.assert_array_equal(ours, theirs, strict=True)


@pytest.mark.parametrize("target", [(3, 2, 5), (3, 1, 4)])
def test_a_target_that_does_not_fit_the_source(target):
    both_raise(lambda lib: lib.nn.Transformer(4, 2, 1, 1, 6)(lib.ones(3, 2, 4), lib.ones(target)))


def test_an_unknown_activation():
    with pytest.raises(RuntimeError, match="'relu', 'gelu' or a function"):
        dt.nn.TransformerEncoderLayer(4, 2, activation="swish")
