import numpy as np
import pytest

import difftool as dt
from tests.harness import normal
from tests.nn.against_torch import twins, twins_agree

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


def test_an_unknown_activation():
    with pytest.raises(RuntimeError, match="'relu', 'gelu' or a function"):
        dt.nn.TransformerEncoderLayer(4, 2, activation="swish")
