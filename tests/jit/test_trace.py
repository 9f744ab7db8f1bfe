import copy

import numpy as np
import pytest

import difftool as dt
from difftool import nn
from tests.jit.forms import assert_like_eager, reloaded, tensors

pytestmark = pytest.mark.filterwarnings("error::difftool.jit.TracerWarning")


def test_a_branch_on_data_warns_with_its_line_and_stays_as_it_was():
    def function(x):
        if x.sum() > 0:
            return x * 2
        return -x

    with pytest.warns(dt.jit.TracerWarning, match=r"line \d+: if x.sum\(\) > 0:") as caught:
        traced = dt.jit.trace(function, dt.ones(2))
    assert (caught[0].filename, caught[0].lineno) == (__file__, function.__code__.co_firstlineno + 1)
    assert traced(-dt.ones(3)).tolist() == [-2, -2, -2]


@pytest.mark.parametrize(
    "pick",
    [
        lambda x: x[x > 0] * 2,
        lambda x: dt.where(x > 0)[0],
        lambda x: x.masked_select(x > 0),
        lambda x: x.unique(),
        lambda x: x.long().bincount(),
        lambda x: x.repeat_interleave(x.long()),
    ],
)
def test_reading_a_size_that_the_data_decides_warns(pick):
    with pytest.warns(dt.jit.TracerWarning, match="decides this size"):
        dt.jit.trace(lambda x: x / len(pick(x)), dt.ones(3))
    quiet = dt.jit.trace(lambda x: x / len(x * pick(x).sum()), dt.ones(3))
    assert quiet(dt.full((3,), 3.0)).tolist() == [1, 1, 1]


def test_forward_mode_inside_a_trace_is_refused():
    with pytest.raises(RuntimeError, match="forward mode cannot be traced"):
        dt.jit.trace(lambda x: dt.func.jvp(dt.sin, (x,), (dt.ones(2),))[1], dt.ones(2))


def test_tracing_changes_nothing():
    model, x = nn.Sequential(nn.ReLU(inplace=True), nn.BatchNorm1d(2), nn.Dropout()), -dt.rand(4, 2) + 0.5
    before, state = copy.deepcopy((x, model.state_dict())), dt.get_rng_state()
    traced = dt.jit.trace(model, x)
    dt.testing.assert_close((x, model.state_dict()), before)
    assert dt.equal(dt.get_rng_state(), state)
    traced(x)
    assert model[1].num_batches_tracked == 1


@pytest.mark.parametrize(
    "function",
    [lambda x: x / x.shape[0], lambda x: x / len(x), lambda x: x / x.numel(), lambda x: x.view(x.size(0), -1)],
)
def test_a_size_that_python_read_is_never_used_for_another(function):
    traced = dt.jit.trace(function, *tensors((2, 3)))
    assert_like_eager(function, *tensors((4, 3)), compiled=traced)
    with pytest.raises(RuntimeError, match=r"traced with \[float64 of shape \(2, 3\)\]"):
        reloaded(traced)(*tensors((4, 3)))


def test_nor_is_a_rank_a_dtype_or_a_number():
    def function(x, n):
        return x.double().sum() * n

    traced = dt.jit.trace(function, (*tensors((2,)), 2))
    for args in [(*tensors((2, 3)), 2), (*tensors((2,), dtype=dt.float32), 2), (*tensors((2,)), 3)]:
        assert_like_eager(function, *args, compiled=traced, tolerance=1e-6)


@pytest.mark.parametrize("function", [lambda x: sum(row for row in x), lambda x: x.split(1)[-1] * 2])
def test_nor_is_a_number_of_pieces(function):
    assert_like_eager(function, *tensors((4, 3)), compiled=dt.jit.trace(function, *tensors((2, 3))))


def test_nor_is_a_device():
    traced = dt.jit.trace(lambda x: dt.zeros_like(x), dt.ones(2))
    assert traced(dt.ones(2, device="cpu:1")).device == dt.device("cpu:1")
    moved = dt.jit.trace(nn.LSTM(2, 2), dt.ones(3, 2)).to("cpu:1")
    assert moved(dt.ones(3, 2, device="cpu:1"))[0].device == dt.device("cpu:1")


def test_arguments_that_are_equal_but_not_the_same_are_told_apart():
    scale = dt.jit.trace(lambda x, k: x * k, (dt.arange(2), 1))
    assert [scale(dt.arange(2), k).dtype for k in (1, 1.0, 1)] == [dt.int64, dt.float32, dt.int64]
    a, b = dt.ones(1), dt.zeros(1)
    join = dt.jit.trace(lambda table: dt.cat(list(table.values())), ({"a": a, "b": b},))
    assert join({"b": b, "a": a}).tolist() == [0, 1]
    assert reloaded(join)({"b": b, "a": a}).tolist() == [1, 0]  # It cannot be traced again, and goes by the keys.


def test_an_argument_whose_changes_it_could_not_see_is_refused():
    traced = dt.jit.trace(lambda x, k: x * k, (dt.ones(2), dt.ones(2)))
    with pytest.raises(TypeError, match="an input is a ndarray"):
        traced(dt.ones(2), np.ones(2))


def test_a_loaded_model_takes_another_batch_size():
    model = nn.Sequential(nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(8, 2))
    loaded = reloaded(dt.jit.trace(model.double().eval(), *tensors((1, 1, 6, 6))))
    assert_like_eager(model, *tensors((5, 1, 6, 6)), compiled=loaded, order=1)


def test_tensors_from_outside_stay_live_and_those_made_inside_start_afresh():
    count = dt.zeros(1)

    def function(x):
        local = dt.tensor([1.0])
        local += x
        count.add_(1)
        return local + count

    traced = dt.jit.trace(function, dt.ones(1))
    assert [traced(dt.ones(1)).item() for _ in range(2)] == [3, 4]


def test_grad_modes_and_new_leaves_are_kept():
    layer = nn.Linear(2, 2).double()

    def function(x):
        with dt.no_grad():
            frozen = x * 2
        return frozen, frozen * x, x.detach().requires_grad_() * 2, copy.deepcopy(layer)(x.detach())

    with dt.no_grad():
        traced = dt.jit.trace(function, *tensors((2,), grad=False))
    assert_like_eager(function, *tensors((2,)), compiled=traced)


def test_nested_inputs_and_results():
    def function(pair, table):
        return {"sum": pair[0] + pair[1], "parts": [table["a"].max(0)]}

    traced = dt.jit.trace(function, ((dt.ones(2), dt.ones(2)), {"a": dt.ones(2)}))
    found = reloaded(traced)((dt.ones(2), dt.zeros(2)), {"a": dt.tensor([1.0, 5.0])})
    assert (found["sum"].tolist(), [each.item() for each in found["parts"][0]]) == ([1, 1], [5, 1])


def test_a_script_keeps_its_branches_inside_a_trace():
    @dt.jit.script
    def flip(x):
        return x if x.sum() > 0 else -x

    traced = reloaded(dt.jit.trace(lambda x: flip(x * 2) + 1, dt.ones(1)))
    assert [traced(dt.tensor([each])).item() for each in (2.0, -3.0)] == [5, 7]


def test_the_check_notices_state_that_the_trace_cannot_see():
    def function(x):
        y = x * 1
        y.data = dt.zeros(2)
        return y + 1

    with pytest.warns(dt.jit.TracerWarning, match="another result"):
        dt.jit.trace(function, dt.ones(2))


def test_bad_arguments():
    with pytest.raises(TypeError, match="example_inputs"):
        dt.jit.trace(dt.sin)
    with pytest.raises(TypeError, match="returned a set"):
        dt.jit.trace(lambda x: {1}, dt.ones(1))
    assert (
        dt.jit.trace(lambda a, b: a - b, example_kwarg_inputs={"b": dt.ones(1), "a": dt.ones(1)})(
            b=dt.ones(1), a=dt.zeros(1)
        )
        == -1
    )
