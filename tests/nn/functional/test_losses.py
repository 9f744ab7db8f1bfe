import numpy as np
import pytest

import difftool as dt
import difftool.nn.functional as F
from tests.harness import normal, uniform
from tests.nn.against_torch import Constant, agrees, combinations, refuses

REDUCTIONS = ["mean", "sum", "none"]
DISTANCES = ["mse_loss", "l1_loss", "huber_loss", "smooth_l1_loss"]
CLASS_WEIGHTS = Constant(uniform(0.2, 2, 4))


def classes(*shape):
    return np.asarray(np.random.default_rng(shape).integers(0, 4, shape))


@pytest.mark.parametrize("reduction", REDUCTIONS)
@pytest.mark.parametrize("name", DISTANCES)
def test_distances(name, reduction):
    for left, right in [((3, 4), (3, 4)), ((), ()), ((0, 2), (0, 2)), ((3, 1), (3,))]:
        agrees(name, np.asarray(normal(*left) * 2), np.asarray(normal(*right, seed=1)), reduction=reduction)
    on_the_kinks = np.array([0.0, 1.0, -1.0, 1e18], "float32")
    agrees(name, on_the_kinks, np.zeros(4, "float32"), reduction=reduction)
    if name != "smooth_l1_loss":
        agrees(name, normal(3, 4), normal(3, 4, seed=1), reduction=reduction, weight=uniform(0, 2, 3, 4))


def test_distance_options():
    x, target = normal(3, 4), normal(3, 4, seed=1)
    agrees("huber_loss", x, target, delta=0.4)
    agrees("smooth_l1_loss", x, target, beta=0.4)
    agrees("smooth_l1_loss", x, target, beta=0.0)
    agrees("mse_loss", x, np.arange(12).reshape(3, 4))
    agrees("mse_loss", x.astype("float32"), target)
    for options in combinations(size_average=[None, True, False], reduce=[None, True, False]):
        agrees("l1_loss", x, target, **options)
    refuses("huber_loss", x, target, delta=0)
    refuses("smooth_l1_loss", x, target, beta=-1)
    refuses("mse_loss", x, target, reduction="avg")
    refuses("mse_loss", x, normal(3))
    refuses("mse_loss", x, target, weight=normal(4))


def test_a_column_against_a_row_warns():
    with pytest.warns(UserWarning, match=r"broadcast to \(3, 3\)"):
        F.mse_loss(dt.zeros(3, 1), dt.zeros(3))


@pytest.mark.parametrize("shape", [(4,), (5, 4), (0, 4), (1, 4), (3, 4, 2), (2, 4, 3, 2), (2, 4, 1, 2, 3)])
def test_class_indices(shape):
    x, target = normal(*shape) * 3, classes(*shape[:1] * (len(shape) > 1), *shape[2:])
    for options in combinations(weight=[None, CLASS_WEIGHTS], ignore_index=[-100, 2], reduction=REDUCTIONS):
        agrees("nll_loss", x, target, **options)
        agrees("cross_entropy", x, target, **options)
        agrees("cross_entropy", x, target, label_smoothing=0.3, **options)


@pytest.mark.parametrize("shape", [(4,), (5, 4), (0, 4), (3, 4, 2)])
def test_class_probabilities(shape):
    for options in combinations(weight=[None, CLASS_WEIGHTS], label_smoothing=[0.0, 0.3], reduction=REDUCTIONS):
        agrees("cross_entropy", normal(*shape), uniform(0, 1, *shape), **options)


@pytest.mark.parametrize("name", ["cross_entropy", "nll_loss"])
@pytest.mark.parametrize("reduction", REDUCTIONS)
def test_extreme_logits_and_ignored_samples(name, reduction):
    logits = np.array([[1e4, -1e4, 0], [-np.inf, 2, 2], [3e4, 3e4 + 1, 3e4 - 2]], "float32")
    agrees(name, logits, np.array([1, 2, 0]), reduction=reduction)
    agrees(name, logits, np.array([0, -100, 2]), reduction=reduction)
    agrees(name, logits, np.full(3, -100), reduction=reduction)
    agrees(name, logits, np.array([1, 2, 0], "uint8"), reduction=reduction)


@pytest.mark.parametrize("name", ["cross_entropy", "nll_loss"])
def test_class_refusals(name):
    x = normal(3, 4)
    for target in ([0, 4, 1], [0, -1, 1], [0, 1], [[0], [1], [2]], Constant([0.0, 1, 2]), np.zeros(3, "int32")):
        refuses(name, x, np.array(target) if isinstance(target, list) else target)
    refuses(name, x, classes(3, 4))
    refuses(name, x, classes(3), weight=Constant(normal(3)))
    refuses(name, x, classes(3), weight=normal(4))
    refuses(name, normal(3, 4, 2), classes(3, 3))


@pytest.mark.parametrize("reduction", REDUCTIONS)
def test_binary_cross_entropy(reduction):
    for weight in (None, Constant(uniform(0, 2, 4))):
        agrees("binary_cross_entropy", uniform(0, 1, 3, 4), uniform(0, 1, 3, 4, seed=1), weight, reduction=reduction)
    certain = np.array([0, 0, 1, 1, 1e-30], "float32")
    agrees("binary_cross_entropy", certain, Constant(np.array([0, 1, 0, 1, 1], "float32")), reduction=reduction)


@pytest.mark.parametrize("reduction", REDUCTIONS)
def test_binary_cross_entropy_with_logits(reduction):
    logits = np.array([[-4000.0, -90, 0, 0.3], [90, 4000, -1, 2]])
    for options in combinations(weight=[None, Constant(uniform(0, 2, 2, 1))], pos_weight=[None, CLASS_WEIGHTS]):
        agrees("binary_cross_entropy_with_logits", logits, uniform(0, 1, 2, 4), reduction=reduction, **options)


def test_binary_refusals():
    p = uniform(0, 1, 3)
    for name in ("binary_cross_entropy", "binary_cross_entropy_with_logits"):
        refuses(name, p, uniform(0, 1, 3, 1))
        refuses(name, p, np.array([0, 1, 1]))
        refuses(name, p, p, Constant(normal(2, 3)))
    refuses("binary_cross_entropy", p + 1, p)
    refuses("binary_cross_entropy", p * np.nan, p)
    refuses("binary_cross_entropy", p, -p)


@pytest.mark.parametrize("reduction", [*REDUCTIONS, "batchmean"])
def test_kl_div(reduction):
    agrees("kl_div", normal(3, 4), uniform(0, 1, 3, 4), reduction=reduction)
    agrees("kl_div", normal(3, 4), normal(4), reduction=reduction, log_target=True)
    agrees("kl_div", normal(3), np.array([0.0, 1.0, 0.5]), reduction=reduction)
