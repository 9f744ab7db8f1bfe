import itertools
import math
from collections import namedtuple

import numpy as np
import pytest

import difftool as dt
from difftool import func


def reverse(f):
    return func.grad(f)


def forward(f):
    return lambda x: func.jvp(f, (x,), (dt.ones_like(x),))[1]


def by_vjp(f):
    return lambda x: func.vjp(f, x)[1](dt.ones_like(x))[0]


def number(value, **options):
    return dt.tensor(value, dtype=dt.float64, **options)


DERIVATIVES = [reverse, forward, by_vjp, func.jacrev, func.jacfwd]


@pytest.mark.parametrize("stack", list(itertools.product([reverse, forward, by_vjp], repeat=3)))
def test_three_derivatives_nest_in_any_order(stack):
    def f(x):
        h = x * dt.ones(2, dtype=x.dtype)
        h[0].mul_(2).exp_()
        return h[0] + h[1].sin()

    for derivative in stack:
        f = derivative(f)
    result = f(number(0.3))
    assert result.item() == pytest.approx(8 * math.exp(0.6) - math.cos(0.3)) and not result.requires_grad


@pytest.mark.parametrize(("outer", "inner"), list(itertools.product(DERIVATIVES, repeat=2)))
def test_an_inner_derivative_takes_the_outer_variable_for_a_constant(outer, inner):
    assert outer(lambda x: x * inner(lambda y: x + y)(x))(number(3.0)).item() == 1
    assert outer(lambda x: x * inner(lambda y: x * y)(number(5.0)))(number(3.0)).item() == 6
    assert outer(lambda x: inner(lambda y: x * x * y * y)(x))(number(3.0)).item() == 54


@pytest.mark.parametrize("outer", DERIVATIVES)
def test_tangents_and_cotangents_are_differentiated_too(outer):
    x = number(3.0)
    assert outer(lambda v: func.jvp(func.grad(lambda y: y**3), (x,), (v * v,))[1])(number(2.0)).item() == 72
    assert outer(lambda v: func.vjp(lambda y: y**3, x)[1](v * v)[0])(number(2.0)).item() == 108


@pytest.mark.parametrize("derivative", DERIVATIVES)
def test_results_have_history_only_for_the_outside(derivative):
    w, x = number(2.0, requires_grad=True), number(3.0)
    slope = derivative(lambda x: w * x * x)(x)
    assert w.grad is None and not x.requires_grad
    slope.backward()
    assert (slope.item(), w.grad.item()) == (12, 6)
    assert not derivative(lambda x: x * x + w)(x).requires_grad
    with dt.no_grad():
        quiet = derivative(lambda x: w * x * x)(x)
    assert quiet.item() == 12 and not quiet.requires_grad


@pytest.mark.parametrize("derivative", DERIVATIVES)
def test_constant_functions_and_outer_graphs(derivative):
    w = number(2.0, requires_grad=True)
    h = w.exp()
    assert derivative(lambda x: number(1.0))(w).item() == 0
    assert derivative(lambda x: h * 1)(h).item() == 0
    h.backward()
    assert w.grad.item() == pytest.approx(math.exp(2))


Pair = namedtuple("Pair", "first second")


def model(tree, x, scale=1.0):
    return scale * (tree["w"] @ x + tree["rest"][0].first).tanh() * tree["rest"][0].second


CALLS = {
    "grad": lambda F, p, x: F.grad(lambda p, x: model(p, x).sum(), (0, -1))(p, x),
    "grad_and_value": lambda F, p, x: F.grad_and_value(lambda p, **k: (model(p, x, **k).sum(), [x]), 0, True)(
        p, scale=2
    ),
    "vjp": lambda F, p, x: F.vjp(lambda p, x: {"a": model(p, x), "b": x * 2}, p, x)[1]({"a": x[:2], "b": x}),
    "jvp": lambda F, p, x: F.jvp(lambda p, x: ((model(p, x), x), x * 2), (p, x), (p, x), has_aux=True),
    "jacrev": lambda F, p, x: F.jacrev(lambda p, x: (model(p, x), x[:1]), (0, 1))(p, x),
    "jacfwd": lambda F, p, x: F.jacfwd(lambda p, x: ([model(p, x), x[0]], x), (1, 0), True)(p, x),
    "hessian": lambda F, p, x: F.hessian(model, (0, 1))(p, x),
    "empty": lambda F, p, x: (F.jacrev(lambda x: x[:0])(x), F.jacfwd(lambda x: x[:0])(x)),
    "vmap": lambda F, p, x: F.vmap(F.jacrev(model), (None, 1), out_dims=-1)(p, p["w"].T),
}


def plain(tree):
    if isinstance(tree, dict):
        return {key: plain(value) for key, value in tree.items()}
    if isinstance(tree, list | tuple):
        return type(tree).__name__, [plain(each) for each in tree]
    return tuple(tree.shape), tree.requires_grad, np.round(tree.detach().numpy(), 9).tolist()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", CALLS)
def test_trees_agree_with_pytorch(torch, name):
    def run(library):
        random = np.random.default_rng(0)
        w, b, c, x = (library.tensor(random.normal(size=shape)) for shape in [(2, 3), 2, (), 3])
        return plain(CALLS[name](library.func, {"w": w, "rest": [Pair(b, c)]}, x))

    assert run(dt) == run(torch)


@pytest.mark.parametrize(
    ("call", "complaint"),
    [
        (lambda x: func.grad(dt.sin)(x), "scalar"),
        (lambda x: func.grad(dt.sum)(x.long()), "floating point"),
        (lambda x: func.grad(dt.sum)(2.0), "difftool.tensor"),
        (lambda x: func.grad(dt.sum, 1)(x), "only 1 positional"),
        (lambda x: func.grad(dt.sum, (0, -1))(x), "unique"),
        (lambda x: func.grad(dt.sum, has_aux=True)(x), r"\(output, aux\)"),
        (lambda x: func.jvp(dt.sin, x, x), "must be a tuple"),
        (lambda x: func.jvp(dt.sin, (x,), (x[:1],)), "does not fit"),
        (lambda x: func.jvp(dt.sin, (x,), (x, x)), "same structure"),
        (lambda x: func.jvp(dt.ones_like, (x,), (x,), strict=True), "independent"),
        (lambda x: func.vjp(dt.sin, x)[1](x[:1]), "shape"),
        (lambda x: func.jacfwd(lambda y: y * dt.rand(2))(x), "random"),
    ],
)
def test_misuse_is_explained(call, complaint):
    with pytest.raises(RuntimeError, match=complaint):
        call(dt.ones(2))


def test_randomness_can_be_the_same_or_different():
    same, different = (
        func.vmap(lambda x: x * dt.rand(()), randomness=how)(dt.ones(2)) for how in ("same", "different")
    )
    assert same[0] == same[1] and different[0] != different[1]


def test_transforms_show_in_a_recording():
    with dt.record() as recording:
        func.grad(lambda x: forward(dt.sin)(x))(number(1.0))
    assert {"sin", "cos"} <= {node.op for node in recording.nodes}
    assert "backward" in {event.kind for event in recording.events}


def tied_layers():
    net = dt.nn.Sequential(dt.nn.Linear(2, 2), dt.nn.BatchNorm1d(2), dt.nn.Linear(2, 2))
    net[2].weight = net[0].weight
    return net


def test_functional_call_gives_the_gradients_of_backward():
    net, x = tied_layers(), dt.randn(4, 2)
    parameters = {name: each.detach() for name, each in net.named_parameters()}
    buffers = {name: each.clone() for name, each in net.named_buffers()}
    found = func.grad(lambda p: func.functional_call(net, (p, buffers), x, strict=True).pow(3).sum())(parameters)
    assert net[1].num_batches_tracked == 0 and buffers["1.num_batches_tracked"] == 1
    net(x).pow(3).sum().backward()
    assert all(dt.allclose(found[name], each.grad, atol=1e-5) for name, each in net.named_parameters())


def test_functional_call_restores_the_module_after_an_error():
    net = tied_layers()
    before = list(net.parameters())
    with pytest.raises(RuntimeError):
        func.functional_call(net, {"0.weight": dt.ones(5, 5), "0.extra": dt.ones(1)}, dt.ones(4, 2))
    assert all(a is b for a, b in zip(before, net.parameters(), strict=True)) and not hasattr(net[0], "extra")
    with pytest.raises(ValueError, match="tied"):
        func.functional_call(net, {"0.weight": dt.ones(2, 2), "2.weight": dt.ones(2, 2)}, dt.ones(4, 2))
    with pytest.raises(RuntimeError, match=r"Missing.*0\.bias"):
        func.functional_call(net, {}, dt.ones(4, 2), strict=True)


def test_a_function_may_overwrite_its_argument():
    assert func.jacfwd(lambda x: x.mul_(x))(dt.tensor([2.0, 3.0])).tolist() == [[4, 0], [0, 6]]
    x = dt.tensor([3.0])
    assert func.jvp(lambda x: x.mul_(2).add_(1).mul_(x), (x,), (x,))[1].item() == 84
    x = dt.tensor([3.0])
    assert func.jvp(lambda x: x.add_(1), (x,), (x,))[1].item() == 3
