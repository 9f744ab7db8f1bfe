import numpy as np
import pytest
from scipy.stats import ks_2samp, kstest, truncnorm

import difftool as dt
from difftool import nn


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("uniform_", {"a": -1, "b": 3}),
        ("normal_", {"mean": 2, "std": 3}),
        ("trunc_normal_", {"mean": 1, "std": 2, "a": -1, "b": 2}),
        ("xavier_uniform_", {"gain": 2}),
        ("xavier_normal_", {}),
        ("kaiming_uniform_", {"a": 5**0.5}),
        ("kaiming_normal_", {"mode": "fan_out", "nonlinearity": "tanh"}),
        ("orthogonal_", {"gain": 3}),
        ("constant_", {"val": 2}),
        ("ones_", {}),
        ("zeros_", {}),
    ],
)
def test_values_have_pytorchs_distribution(torch, name, options):
    torch.manual_seed(0)
    samples = []
    for lib in (dt, torch):
        weight = lib.nn.Parameter(lib.full((40, 100, 3, 2), 5.0))
        assert getattr(lib.nn.init, name)(weight, **options) is weight and weight.is_leaf
        samples.append(weight.detach().numpy().ravel())
    assert ks_2samp(*samples, method="asymp").statistic < 0.02


def test_linear_starts_as_pytorchs(torch):
    torch.manual_seed(0)
    for name in ("weight", "bias"):
        samples = [getattr(lib.nn.Linear(4, 10000), name).detach().numpy().ravel() for lib in (dt, torch)]
        assert ks_2samp(*samples, method="asymp").statistic < 0.03


@pytest.mark.parametrize("shape", [(3, 7), (7, 3), (4, 2, 2)])
def test_orthogonal_is_orthogonal(shape):
    matrix = nn.init.orthogonal_(dt.zeros(shape), gain=2).numpy().reshape(shape[0], -1)
    assert pytest.approx(2, rel=1e-5) == np.linalg.svd(matrix).S


@pytest.mark.parametrize("name", ["linear", "conv2d", "sigmoid", "tanh", "relu", "leaky_relu", "selu"])
def test_gains_are_pytorchs(torch, name):
    for slope in (None, 0.2):
        assert nn.init.calculate_gain(name, slope) == pytest.approx(torch.nn.init.calculate_gain(name, slope))


def test_eye_and_empty_tensors():
    assert nn.init.eye_(dt.ones(2, 3)).tolist() == [[1, 0, 0], [0, 1, 0]]
    for fill in (nn.init.kaiming_normal_, nn.init.xavier_uniform_, nn.init.orthogonal_):
        assert fill(dt.zeros(3, 0)).shape == (3, 0)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nn.init.xavier_normal_(dt.zeros(3)), "fewer than 2 dimensions"),
        (lambda: nn.init.orthogonal_(dt.zeros(3)), "2 or more dimensions"),
        (lambda: nn.init.kaiming_normal_(dt.zeros(3, 3), mode="both"), "fan_in"),
        (lambda: nn.init.calculate_gain("gelu"), "unsupported nonlinearity 'gelu'"),
        (lambda: nn.init.trunc_normal_(dt.zeros(3), a=1, b=0), "a <= b"),
    ],
)
def test_bad_arguments_are_explained(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize(("a", "b"), [(9, 10), (-10, -9), (0.5, 30)])
def test_a_truncated_normal_may_lie_in_a_tail(a, b):
    drawn = nn.init.trunc_normal_(dt.zeros(4000), a=a, b=b).numpy()
    assert kstest(drawn, truncnorm(a, b).cdf).statistic < 0.04
