import numpy as np
import pytest

import difftool as dt
import difftool.nn.functional as F
from tests.harness import normal
from tests.nn.against_torch import agrees, refuses

ACTIVATIONS = [
    *(
        (name, {})
        for name in ["relu", "leaky_relu", "elu", "gelu", "silu", "softplus", "logsigmoid", "sigmoid", "tanh"]
    ),
    ("leaky_relu", {"negative_slope": -2}),
    ("elu", {"alpha": 0.3}),
    ("gelu", {"approximate": "tanh"}),
    ("softplus", {"beta": 3, "threshold": 1.5}),
    ("softplus", {"beta": -0.5}),
    ("softmax", {"dim": -1}),
    ("log_softmax", {"dim": 0}),
]
SATURATING = np.array([-5000.0, -800.0, -95.0, -20.0, -1e-8, 0.0, 0.5, 20.0, 95.0, 800.0, 5000.0])


@pytest.mark.parametrize(("name", "options"), ACTIVATIONS)
def test_matches_pytorch_from_saturation_to_saturation(name, options):
    for values in (SATURATING, normal(), normal(0, 3), normal(3, 4)):
        for dtype in ("float64", "float32"):
            agrees(name, np.asarray(values, dtype), **options)
    agrees(name, normal(3, 4).astype("float16"), **options)


@pytest.mark.parametrize(("name", "options"), ACTIVATIONS[1:])
def test_second_derivative_is_finite_where_an_exponential_would_overflow(name, options):
    x = dt.tensor(SATURATING, dtype=dt.float32, requires_grad=True)
    (slope,) = dt.autograd.grad((getattr(F, name)(x, **options) * x.detach().sign()).sum(), x, create_graph=True)
    (curvature,) = dt.autograd.grad((slope * x).sum(), x)
    assert curvature.isfinite().all()


@pytest.mark.parametrize("function", [F.relu, F.leaky_relu, F.elu, F.silu])
def test_in_place_writes_through_a_view_and_keeps_the_gradient(function):
    x, y = (dt.tensor(normal(2, 3), requires_grad=True) for _ in range(2))
    table = x * 1
    row = table[1]
    assert function(row, inplace=True) is row
    expected = dt.stack([y[0], function(y[1])])
    table.square().sum().backward()
    expected.square().sum().backward()
    assert table.tolist() == expected.tolist()
    assert x.grad.tolist() == y.grad.tolist()


@pytest.mark.parametrize("ndim", range(5))
def test_softmax_without_a_dim_warns_at_the_users_line_and_picks_pytorchs(ndim):
    values = normal(*[2] * ndim)
    with pytest.warns(UserWarning, match="no dim") as caught:
        dt.nn.Sequential(dt.nn.Softmax())(dt.tensor(values))
    assert caught[0].filename == __file__
    agrees("softmax", values)
    agrees("log_softmax", values)


def test_refusals():
    refuses("gelu", normal(2), approximate="fast")
    for name in ("gelu", "elu", "silu", "softplus", "leaky_relu", "logsigmoid"):
        with pytest.raises(RuntimeError, match="floating-point"):
            getattr(F, name)(dt.tensor([1, 2]))
