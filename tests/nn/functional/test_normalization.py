import numpy as np
import pytest

import difftool as dt
import difftool.nn.functional as F
from tests.harness import normal, uniform
from tests.nn.against_torch import Constant, agrees, combinations, refuses

MEAN, VAR = Constant(normal(4, seed=3)), Constant(uniform(0.5, 2, 4))


def affine(*shape):
    return combinations(weight=[None, normal(*shape, seed=1)], bias=[None, normal(*shape, seed=2)])


@pytest.mark.parametrize("shape", [(3, 4), (1, 4, 5), (2, 4, 3, 2), (2, 4, 1, 2, 2)])
def test_batch_and_group_norm(shape):
    x = normal(*shape) * 3 + 1
    for options in affine(4):
        agrees("batch_norm", x, MEAN, VAR, eps=0.1, **options)
        agrees("batch_norm", x, MEAN, VAR, training=True, **options)
    for groups in (1, 2):
        agrees("group_norm", x, groups)
        agrees("group_norm", x, groups, normal(4), normal(4, seed=1), 0.1)


@pytest.mark.parametrize(("batch", "shape"), [((), (4,)), ((2, 3), (4,)), ((2,), (3, 4)), ((0,), (4,)), ((3,), (1,))])
def test_layer_and_rms_norm(batch, shape):
    x = normal(*batch, *shape) * 3 + 1
    for options in affine(*shape):
        agrees("layer_norm", x, shape, **options)
        agrees("rms_norm", x, shape, options["weight"])


def test_a_large_mean_does_not_swamp_the_variance():
    x = (normal(2000, 4) + 3000).astype("float32")
    exact = (x - x.mean(0, dtype=float)) / x.std(0, dtype=float)
    np.testing.assert_allclose(F.batch_norm(dt.tensor(x), None, None, training=True).numpy(), exact, atol=1e-3)
    np.testing.assert_allclose(F.layer_norm(dt.tensor(x).T, (2000,)).numpy(), exact.T, atol=1e-3)


def test_constant_input():
    agrees("layer_norm", np.full((2, 4), 7.0), (4,), normal(4))
    agrees("rms_norm", np.zeros((2, 4)), (4,), eps=1e-4)


def test_half_precision_input():
    x = normal(3, 4).astype("float16")
    agrees("layer_norm", x, (4,), normal(4).astype("float16"))
    for name, argument in (("rms_norm", (4,)), ("layer_norm", (4,)), ("group_norm", 1)):
        agrees(name, x * 300, argument)  # The squares are beyond float16.
    out = F.batch_norm(dt.tensor(x), dt.zeros(4), dt.ones(4), dt.ones(4), training=True)
    assert out.dtype is dt.float16


def test_an_empty_batch_leaves_the_running_statistics():
    mean, var = dt.ones(4), dt.ones(4)
    assert F.batch_norm(dt.zeros(0, 4), mean, var, training=True).shape == (0, 4)
    assert mean.tolist() == var.tolist() == [1] * 4


def test_a_refused_call_leaves_the_running_statistics():
    mean, var = dt.ones(4), dt.ones(4, dtype=dt.float64)
    with pytest.raises(RuntimeError, match="running statistics"):
        F.batch_norm(dt.randn(3, 4), mean, var, training=True)
    assert mean.tolist() == var.tolist() == [1] * 4


def test_directions_of_zero_and_tiny_vectors():
    x = np.array([[0.0, 0.0, 0.0], [3e-9, 0, -4e-9], [1.0, -2.0, 2.0]])
    for options in combinations(p=[1, 2, 3.5, np.inf], dim=[1, 0], eps=[1e-12, 1e-3]):
        agrees("normalize", x, **options)
    for other in (normal(3, 3), normal(3), normal(3, 1)):
        agrees("cosine_similarity", x, other, dim=-1)


def test_refusals():
    x = normal(3, 4)
    refuses("batch_norm", x[:1], MEAN, VAR, training=True)
    refuses("batch_norm", x, None, None)
    refuses("batch_norm", x, MEAN, None, training=True)
    refuses("batch_norm", x.T.copy(), MEAN, VAR)
    refuses("batch_norm", x, MEAN.array, VAR)
    refuses("batch_norm", x, MEAN, VAR, eps=-1)
    refuses("batch_norm", x.astype("float32"), MEAN, VAR)
    refuses("group_norm", x, 3)
    refuses("group_norm", x[:1], 4)
    refuses("group_norm", x[0], 1)
    refuses("group_norm", x, 2, normal(2))
    refuses("cosine_similarity", x, x, eps=-1)
    refuses("cosine_similarity", x, x, dim=2)
    for name in ("layer_norm", "rms_norm"):
        for shape in ((3,), (), 4):
            refuses(name, x, shape)
        refuses(name, x, (4,), normal(1, 4))
