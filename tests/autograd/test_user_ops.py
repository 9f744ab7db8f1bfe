import numpy as np
import pytest

import difftool as dt
from tests.harness import Sample, normal, run_checks


def declare_scaled_norm():
    def forward(xp, x, gain, dim=-1):
        length = xp.sqrt((x * x).sum(dim, keepdims=True))
        return gain * length

    return dt.define_op(
        "scaled_norm",
        "x gain",
        forward,
        vjp={
            "x": lambda grad, x, gain, out: grad * gain * gain * x / out,
            "gain": lambda grad, gain, out: grad * out / gain,
        },
        jvp={
            "x": lambda tangent, x, gain, out, dim: (tangent * x).sum(dim, keepdim=True) * gain * gain / out,
            "gain": lambda tangent, gain, out: tangent * out / gain,
        },
    )


def test_declared_ops_pass_the_checks_of_the_built_in_ones():
    hypot = dt.define_elementwise("hypot", "a b", "sqrt(a * a + b * b)", {"a": "grad * a / out", "b": "grad * b / out"})
    scaled_norm = declare_scaled_norm()
    positive_part = dt.define_op(
        "positive_part",
        "x",
        lambda xp, x: (x * (x > 0), x > 0),
        residuals="kept",
        vjp={"x": lambda grad, kept: grad * kept},
        jvp={"x": lambda tangent, kept: tangent * kept},
    )
    halves = dt.define_op(
        "halves", "x", lambda xp, x: (x[:1], x[1:]), several=True, vjp={"x": lambda grads: dt.cat(grads)}, jvp="linear"
    )
    run_checks(Sample("hypot", lambda a, b: (hypot(a, b), hypot(b=2, a=a)), normal(2, 3), normal(3)))
    run_checks(Sample("scaled_norm", lambda x, g: (scaled_norm(x, g), scaled_norm(x, 2.0, 0)), normal(2, 3), normal()))
    run_checks(Sample("positive_part", positive_part, normal(2, 3)))
    run_checks(Sample("halves", lambda x: halves(x)[1], normal(2, 3)))


@pytest.mark.parametrize("size", [2, 300_000])
def test_declaring_again_replaces_the_op_and_spares_the_built_in_one(size):
    x = dt.ones(size, requires_grad=True)
    first = dt.define_elementwise("exp", "x", "2 * x", {"x": "2 * grad"})
    second = dt.define_elementwise("exp", "x", "3 * x", {"x": "3 * grad"})
    y = first(x) + second(x) + dt.exp(x)
    y.sum().backward()
    assert (y[0].item(), x.grad[0].item()) == pytest.approx((5 + np.e, 5 + np.e))
    assert second(x).grad_fn.name() == "exp"


def test_memory_that_the_users_code_keeps_is_never_overwritten():
    kept = dt.ones(40_000)
    constant = dt.define_op("constant", "x", lambda xp, x: kept.numpy(), vjp={"x": lambda grad: kept})
    x = dt.ones(40_000, requires_grad=True)
    h = x * 2
    (constant(h).mul_(3) + h).sum().backward()
    assert (kept == 1).all() and (x.grad == 4).all()


def test_a_declared_op_is_one_node_of_a_recording():
    with dt.record() as recording:
        declare_scaled_norm()(dt.ones(2, requires_grad=True), 2.0).backward()
    assert [node.op for node in recording.nodes if node.parents] == ["scaled_norm"]


def double(xp, x):
    return 2 * x


def overwrite(xp, x):
    x *= 2
    return x


@pytest.mark.parametrize(
    ("declare", "complaint"),
    [
        (lambda: dt.define_elementwise("my op", "x", "x"), "identifier"),
        (lambda: dt.define_elementwise("f", "x, y", "x"), "spaces between"),
        (lambda: dt.define_elementwise("f", "out", "out"), "none of them"),
        (lambda: dt.define_elementwise("f", "x", "np.exp(x)"), "cannot hold"),
        (lambda: dt.define_elementwise("f", "x", "x * y"), "uses 'y'"),
        (lambda: dt.define_elementwise("f", "x", "x, x"), "one result"),
        (lambda: dt.define_elementwise("f", "x", lambda x: x), "use define_op"),
        (lambda: dt.define_elementwise("f", "x", "x", "grad"), "must be a dict"),
        (lambda: dt.define_elementwise("f", "x", "x * x", {"x": "2 * x"}), "times the local slope"),
        (lambda: dt.define_op("f", "x", lambda x: x), r"function of \(xp, x\)"),
        (lambda: dt.define_op("f", "x", double, vjp={"y": lambda grad: grad}), "the inputs are"),
        (lambda: dt.define_op("f", "x", double, vjp={"x": lambda x, grad: grad}), "first parameter"),
        (lambda: dt.define_op("f", "x", double, vjp={"x": lambda grad, y: grad}), "from: x, x_shape, out"),
        (lambda: dt.define_op("f", "x", double, vjp={"x": "2 * grad"}), "def or a lambda"),
        (lambda: dt.define_op("f", "x", double, jvp="linear"), "needs a vjp"),
    ],
)
def test_a_bad_declaration_is_explained_at_once(declare, complaint):
    with pytest.raises((TypeError, ValueError), match=complaint):
        declare()


@pytest.mark.parametrize(
    ("forward", "rule", "complaint"),
    [
        (overwrite, lambda grad: grad, "must not change its inputs"),
        (lambda xp, x: dt.tensor(x), lambda grad: grad, "must return an array, not Tensor"),
        (lambda xp, x: (x, x), lambda grad: grad, "returned 2 arrays"),
        (double, lambda grad: grad.numpy(), "returned ndarray, not a tensor"),
        (double, lambda grad: grad.sum(), r"gradient of shape \(\) for an input of shape \(2,\)"),
    ],
)
def test_a_bad_forward_or_rule_is_explained_when_it_runs(forward, rule, complaint):
    x = dt.ones(2, requires_grad=True)
    with pytest.raises((TypeError, RuntimeError), match=complaint):
        dt.define_op("f", "x", forward, vjp={"x": rule})(x).sum().backward()
    assert x.tolist() == [1, 1]


def test_missing_rules_and_tensor_options_are_refused():
    scale = dt.define_op("scale", "x", lambda xp, x, by: x * by, vjp={"x": lambda grad, by: grad * by})
    x = dt.ones(2)
    with pytest.raises(NotImplementedError, match="jvp rule for 'x'"):
        dt.func.jvp(lambda x: scale(x, 2), (x,), (x,))
    with pytest.raises(TypeError, match="among the inputs"):
        scale(x, x)
    with pytest.raises(TypeError, match=r"scale\(x, by\)"):
        scale(x)
