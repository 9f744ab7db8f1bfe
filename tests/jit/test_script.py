import copy
import math
import random

import numpy as np
import pytest

import difftool as dt
from difftool import nn
from difftool.nn import functional as F
from tests.harness import close, values
from tests.jit.forms import assert_like_eager, reloaded, tensors

SCALE = 3


def branches(x, n):
    if n > 1:
        return x * 2
    elif n == 0 or x.sum() > 100:
        y = x.sin()
    else:
        y = x.cos() if 0 < n <= 1 and not x.sum() > 100 else -x
    return y + SCALE


def loops(x, n):
    total = 0
    for i in range(n + 3):
        if i == 1:
            continue
        for j in range(3):
            if j > i:
                break
            total += x * (i + j)
        if i == 3:
            return total * 2
    return total


def until_small(x, n):
    steps = 0
    while x.abs().max() > 0.01:
        x, steps = x / 2, steps + 1
        if steps > 3 + n:
            break
    return x * steps


def sizes(x, n):
    rows, *rest = x.shape
    flat = x.view(x.size(0) * rest[0], *x.shape[2:]) / math.sqrt(len(x))
    return flat[: rows + n].sum() * x.numel(), dt.zeros(rows, n + 1, dtype=x.dtype)


def lists(x, n):
    outs, table = [], {"first": x[0]}
    for position, row in enumerate(x):
        outs.append(row * position)
    table["last"] = outs[-1]
    pairs = [a * b for a, b in zip(outs, reversed(outs)) if n != 1]
    return dt.stack(outs + pairs), table["first"] + table["last"], sum(x * k for k in (1, 2))


def helpers(x, n):
    def twice(f, value=x):
        return f(f(value))

    with dt.no_grad():
        peak = x.max(dim=1, keepdim=True).values
    return twice(lambda t: F.softplus(t - peak, beta=2.0)), branches(x, n=n)


def writes(x, n):
    y = x.clone()
    y[0] = y[-1] * 2
    y[:, n] += 1
    y *= 3
    return y, F.relu(x * 1, inplace=n > 0)


def unrolled_exits(x, n):
    for f in (dt.sin, dt.cos, dt.exp):
        x = f(x)
        if n == 0:
            break
        n -= 1
    return x


@pytest.mark.parametrize("function", [branches, loops, until_small, sizes, lists, helpers, writes, unrolled_exits])
def test_one_script_follows_its_data_and_sizes(function):
    scripted = dt.jit.script(function)
    for program in (scripted, reloaded(scripted)):
        for shape, n in [((2, 3), 0), ((4, 3), 1), ((3, 5), 2), ((2, 2), -1)]:
            assert_like_eager(function, *tensors(shape), n, compiled=program, order=1)


def test_control_flow_becomes_blocks():
    assert {"if", "loop"} <= {node.form for node in dt.jit.script(until_small).graph.body.walk()}
    assert "loop(None" in str(dt.jit.script(until_small).graph)


def test_keywords_defaults_and_optional_arguments():
    @dt.jit.script
    def function(x, bias=None, *, mode="sum"):
        x = x if bias is None else x + bias
        return x.sum() if mode == "sum" else x.mean()

    x = dt.ones(2)
    assert [function(x).item(), function(x, mode="mean").item(), function(bias=x, x=x).item()] == [2, 1, 4]
    assert reloaded(function)(x, x, mode="mean").item() == 2
    with pytest.raises(TypeError, match="function: missing a required argument: 'x'"):
        function()


def test_random_ops_stay_random_and_planning_draws_nothing():
    def noisy(x):
        return F.dropout(x, 0.5) + dt.randn(50) - dt.randn(50)

    x = dt.ones(50)
    for program in (dt.jit.script(noisy), dt.jit.trace(noisy, x)):
        dt.manual_seed(0)
        got = [values(program(x)) for _ in range(2)]
        dt.manual_seed(0)
        np.testing.assert_array_equal(got, [values(noisy(x)) for _ in range(2)])
        assert not np.array_equal(*got)


def test_opaque_calls_and_prints_run_once_for_each_call(capsys):
    seen = []

    @dt.jit.ignore
    def note(x):
        seen.append(x.tolist())

    @dt.jit.script
    def function(x):
        note(x)
        print(f"sum {x.sum().item():.1f}")
        return x

    function.graph_for(dt.ones(1))
    function(dt.ones(1))
    assert (seen, capsys.readouterr().out) == ([[1.0]], "sum 1.0\n")


def test_errors_at_run_time_name_the_line():
    @dt.jit.script
    def function(x, y):
        assert x.ndim == 1, "a vector, please"
        if x.sum() < 0:
            raise ValueError(f"negative: {x.sum().item()}")
        return ((x + y).sin().cos() * 2).exp()

    with pytest.raises(AssertionError, match="a vector"):
        function(dt.ones(1, 1), 1)
    with pytest.raises(ValueError, match="negative: -1"):
        function(-dt.ones(1), 1)
    function(dt.ones(2), dt.ones(2))
    with pytest.raises(RuntimeError, match="cannot be broadcast") as failure:
        function(dt.ones(2), dt.ones(3))
    assert "return ((x + y)" in failure.value.__notes__[0]


def with_try(x):
    try:  # refused
        return x
    finally:
        pass


def with_numpy(x):
    return np.sin(x)  # refused


def with_random(x):
    return x * random.random()  # refused


def with_one_branch(x):
    if x.sum() > 0:
        y = x
    return y  # refused


def with_backward(x):
    x.sum().backward()  # refused


def with_global_list(x, seen=[]):  # noqa: B006
    LOG.append(x)  # refused


def with_recursion(x):
    return x if x.sum() < 1 else with_recursion(x / 2)  # refused


def with_out(x):
    return dt.sin(x, out=x)  # refused


def with_a_lasting_grad_mode(x):
    dt.set_grad_enabled(False)  # refused
    return x * 2


def with_too_many_exits(x):
    for scale in (0.5,) * 120:  # refused
        x = x * scale  # refused
        if x.sum() < 0.1:  # refused
            break
    return x


def with_unknown_name(x):
    return x * nowhere  # refused  # noqa: F821


LOG = []


@pytest.mark.parametrize("function", [each for name, each in list(globals().items()) if name.startswith("with_")])
def test_outside_the_subset_the_error_points_at_the_line(function):
    with pytest.raises(dt.jit.ScriptError, match=r"at test_script.py, line \d+:\n.*# refused.*\n +\^+"):
        dt.jit.script(function)


def test_what_is_no_function_or_has_no_source_is_refused():
    with pytest.raises(TypeError, match="not the class Linear"):
        dt.jit.script(nn.Linear)
    with pytest.raises(dt.jit.ScriptError, match="cannot find the source"):
        dt.jit.script(eval("lambda x: x"))


class Base(nn.Module):
    def forward(self, x):
        return x * self.scale


class Net(Base):
    def __init__(self):
        super().__init__()
        self.scale, self.activation = 2.0, F.gelu
        self.stem = nn.Sequential(nn.Conv1d(2, 4, 1), nn.BatchNorm1d(4), nn.ReLU(inplace=True), nn.Flatten())
        self.blocks = nn.ModuleList([nn.Linear(12, 12), nn.Linear(12, 12, bias=False)])
        self.heads = nn.ModuleDict({"a": nn.LayerNorm(12), "b": nn.Dropout(0.5)})
        self.cell, self.rnn = nn.GRUCell(12, 12), nn.LSTM(12, 3)
        self.register_buffer("calls", dt.zeros(()))

    def mix(self, h):
        for i in range(len(self.blocks)):
            h = h + self.activation(self.blocks[i](h))
        return h

    def forward(self, x):
        self.calls += 1
        h = self.mix(self.stem(x))
        for _, head in self.heads.items():
            h = head(h)
        out, (_, c) = self.rnn(self.cell(h))
        return super().forward(out) + c if self.training else out


def test_a_module_behaves_as_its_original_in_training_and_after_eval():
    dt.manual_seed(0)
    net = Net().double()
    scripted = dt.jit.script(copy.deepcopy(net))
    for program in (scripted, reloaded(scripted), copy.deepcopy(scripted)):
        eager = copy.deepcopy(net)
        for training, batch in [(True, 4), (True, 5), (False, 2)]:
            (x,) = tensors((batch, 2, 3))
            results = []
            for model in (eager.train(training), program.train(training)):
                dt.manual_seed(1)
                model.zero_grad()
                (out := model(x)).sum().backward()
                results.append([out, *(each.grad for each in model.parameters()), *model.buffers()])
            for want, got in zip(*results, strict=True):
                close(values(got), values(want), 1e-9)
        assert list(program.state_dict()) == list(net.state_dict())


@pytest.mark.parametrize("capture", [dt.jit.script, lambda model: dt.jit.trace(model, dt.ones(1, 2))])
def test_parameters_stay_live(capture):
    model, x = nn.Sequential(nn.Linear(2, 2), nn.Tanh(), nn.Linear(2, 1)), dt.ones(3, 2)
    for program in (capture(model), capture(lambda x: model(x))):
        model.zero_grad()
        before = program(x)
        before.sum().backward()
        dt.optim.SGD(model.parameters(), 0.1).step()
        assert not dt.equal(program(x), before) and dt.equal(program(x), model(x))


def test_a_changed_attribute_or_a_new_hook_is_noticed():
    model = Base()
    model.scale = 2.0
    scripted = dt.jit.script(nn.Sequential(model))
    scripted[0].scale = 5.0
    assert scripted(dt.ones(1)).item() == 5
    assert scripted[:1](dt.ones(1)).item() == 5
    scripted[0].register_forward_hook(lambda module, args, out: out + 1)
    assert scripted(dt.ones(1)).item() == 6


class Adjustable(nn.Module):
    scale = 1.0

    def __init__(self):
        super().__init__()
        self.layers, self.shifts, self.table = nn.ModuleList([nn.Tanh(), nn.Sigmoid()]), [0.0], {"a": 1.0}

    def forward(self, x):
        for layer in self.layers:
            x = layer(x)
        return (x * self.scale + sum(self.shifts)) * self.table["a"] * getattr(self, "extra", 1)


@pytest.mark.parametrize(
    "change",
    [
        "m.layers.append(nn.Tanh())",
        "m.layers.insert(0, nn.Sigmoid())",
        "del m.layers[1]",
        "m.scale = 2.0",
        "m.extra = 2.0",
        "m.shifts.append(1.0)",
        "m.table['a'] = 2.0",
    ],
)
def test_any_change_of_what_a_module_holds_is_noticed(change):
    eager, scripted, x = Adjustable(), dt.jit.script(Adjustable()), dt.ones(1)
    first = scripted.graph
    before = scripted(x)
    assert scripted.graph is first
    for module in (eager, scripted):
        exec(change, {"m": module, "nn": nn})
    assert scripted(x) == eager(x) != before


def test_a_rank_that_the_script_changes_is_read_at_run_time():
    def function(x):
        before = x.dim()
        x.unsqueeze_(0)
        return before, x.dim(), x.ndim

    assert dt.jit.script(function)(dt.ones(2)) == (1, 2, 2)


def test_custom_ops_ignored_methods_and_other_programs_can_be_called():
    class Double(dt.autograd.Function):
        forward = staticmethod(lambda ctx, x: x * 2)
        backward = staticmethod(lambda ctx, grad: grad * 2)

    inner, traced = dt.jit.script(until_small), dt.jit.trace(nn.Linear(2, 2).double(), *tensors((2,)))

    class Model(nn.Module):
        shift = 1

        @dt.jit.ignore
        def python(self, x):
            return x + float(np.pi) * self.shift

        def forward(self, x):
            return traced(inner(self.python(Double.apply(x)), 1))

    assert_like_eager(Model(), *tensors((2,)))
    assert_like_eager(Model(), *tensors((2,)), compiled=dt.jit.trace(Model(), dt.zeros(2, dtype=dt.float64)))
