import numpy as np
import pytest

import difftool as dt
import difftool.nn.functional as F
from tests.harness import normal
from tests.nn.against_torch import agrees, refuses

NAME = "scaled_dot_product_attention"


def inputs(*batch, queries=3, keys=5):
    return normal(*batch, queries, 4), normal(*batch, keys, 4, seed=1), normal(*batch, keys, 2)


@pytest.mark.parametrize("batch", [(), (2,), (2, 3), (0, 2)])
@pytest.mark.parametrize(("queries", "keys"), [(3, 5), (5, 3), (1, 1)])
def test_masks(batch, queries, keys):
    qkv = inputs(*batch, queries=queries, keys=keys)
    for mask in (None, normal(queries, keys), normal(*batch, 1, keys) > 0):
        if mask is None or all(batch):
            agrees(NAME, *qkv, mask)
    agrees(NAME, *qkv, is_causal=True, scale=2.0)


def test_a_query_that_may_see_nothing_gets_zeros():
    visible = np.tri(3, 5, -1, dtype=bool)
    agrees(NAME, *inputs(2), visible)
    agrees(NAME, *inputs(2), np.where(visible, 0, -np.inf))


def test_large_scores():
    query, key, value = inputs(2)
    agrees(NAME, query * 100, key * 100, value)


def test_half_precision_scores_do_not_overflow():
    query, key, value = inputs(2)
    agrees(NAME, *(each.astype("float16") for each in (query * 400, key * 400, value)))


def test_shared_heads():
    _, key, value = inputs(2, 2)
    agrees(NAME, normal(2, 6, 3, 4), key, value, enable_gqa=True)
    agrees(NAME, normal(2, 6, 3, 4), key[:, :1], value[:1, :1])


def test_dropout_acts_on_the_weights():
    weights = F.scaled_dot_product_attention(dt.zeros(50, 1), dt.zeros(4, 1), dt.eye(4), dropout_p=0.5)
    assert set(weights.flatten().tolist()) == {0, 0.5}


def test_the_weights_are_not_saved():
    x = dt.randn(300, 4, requires_grad=True)
    before = dt.memory.stats().saved_bytes
    out = F.scaled_dot_product_attention(x, x, x)
    assert out.requires_grad
    assert dt.memory.stats().saved_bytes - before < 300 * 300


def test_refusals():
    query, key, value = inputs(2)
    refuses(NAME, query, key[..., :3], value)
    refuses(NAME, query, key, value[:, :4])
    refuses(NAME, query[0, 0], key, value)
    refuses(NAME, query, key.astype("float32"), value)
    refuses(NAME, query, key, value, normal(5, 3))
    refuses(NAME, query, key, value, np.ones((3, 5), int))
    refuses(NAME, query, key, value, normal(3, 5), is_causal=True)
    refuses(NAME, normal(3, 3, 4), key, value, enable_gqa=True)
