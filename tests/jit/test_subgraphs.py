import cProfile
import gc
import pstats
import threading
import weakref

import pytest

import difftool as dt
from difftool.core.observer import Observer
from tests.harness import close, values
from tests.jit.forms import assert_like_eager, groups_of, keep_small_subgraphs, reloaded, tensors

W, X, Y, Z = tensors((3,), (3,), (3,), (3,))


@dt.jit.ignore
def opaque(t):
    return t.cos()


def chain(length):
    def function(x):
        for _ in (0,) * length:
            x = x.sin()
        return x

    return dt.jit.script(function)


def test_a_chain_or_a_diamond_is_one_group():
    def diamond(x, y, z):
        a = x * y
        return (a * z) * (a + z)

    assert groups_of(lambda x, y, z: (x * y) * z, X, Y, Z) == [["mul", "mul"]]
    assert groups_of(diamond, X, Y, Z) == [["mul", "mul", "add", "mul"]]
    assert_like_eager(diamond, X, Y, Z)


def test_unrelated_products_are_two_groups():
    assert groups_of(lambda w, x, y, z: (w * x, y * z), W, X, Y, Z) == [["mul"], ["mul"]]


def test_two_consumers_of_one_producer_are_one_group():
    def fork(x, y, z):
        a = x * y
        return a * z, a + z

    assert len(groups_of(fork, X, Y, Z)) == 1


def test_an_opaque_call_splits_a_group_only_if_it_depends_on_it():
    def dependent(w, x):
        a = w * x
        return a * opaque(a)

    def independent(w, x, y):
        a = w * x
        b = opaque(y)
        return a * b

    assert groups_of(dependent, W, X) == [["mul"], ["mul"]]
    assert groups_of(independent, W, X, Y) == [["mul", "mul"]]
    assert_like_eager(dependent, W, X)
    assert_like_eager(independent, W, X, Y)


def test_an_op_that_moves_past_an_opaque_write_reads_the_old_values():
    @dt.jit.ignore
    def overwrite(t):
        return t.mul_(2) + 1

    def function(w, x):
        a = w + x
        b = overwrite(x)
        return a * b

    assert groups_of(function, W, X) == [["add", "mul"]]
    assert_like_eager(function, W, X)


def test_products_around_a_conditional_are_three_groups():
    def function(x, y, flag):
        a = x * y
        if flag > 0:
            a = a * x
        return a * y

    for flag in (1, -1):
        assert groups_of(function, X, Y, dt.tensor(flag)) == [["mul"]] * 3
        assert_like_eager(function, X, Y, dt.tensor(flag))


def test_a_write_to_a_slice_holds_back_a_read_of_its_sibling():
    def function(x, y):
        base = x.clone()
        left, right = base[:2], base[1:]
        before = right + y[1:]
        left.add_(1)
        return before * right

    groups = groups_of(function, X, Y)
    assert not any("add" in ops and "mul" in ops for ops in groups)
    assert_like_eager(function, X, Y)


def test_a_write_elsewhere_does_not():
    def function(x, y):
        other = dt.zeros(3)
        before = x + y
        other.add_(1)
        return before * x, other

    assert groups_of(function, X, Y) == [["add", "mul"]]


def with_cat(x, y):
    return dt.cat([x * y, y, x * y]).tanh()


def with_stack(x, y):
    return dt.stack((x * y, y)).exp(), dt.stack([x, y], 1)


def with_unbind(x, y):
    a, _, c = (x * y).unbind()
    return a * c, c


def with_chunk(x, y):
    a, _, c = dt.chunk(x + y, 3)
    return a.sin() * c, a


def with_meshgrid(x, y):
    a, b = dt.meshgrid(x * 2, y, indexing="ij")
    return a * a, b


def with_to(x, y):
    return ((x * y).to(dt.float32) * 2).to(dt.float64) + x.to(dt.float64), x.to(dt.float64)


@pytest.mark.parametrize("used", [None, {0}])
@pytest.mark.parametrize("function", [with_cat, with_stack, with_unbind, with_chunk, with_meshgrid, with_to])
def test_ops_with_lists_and_several_results(function, used):
    with keep_small_subgraphs():
        dt.testing.assert_autodiff_node(dt.jit.script(function).graph_for(X, Y), function.__name__[5:])
    assert_like_eager(function, X, Y, used=used, tolerance=1e-6)
    assert_like_eager(function, X, Y, used=used, tolerance=1e-6, compiled=dt.jit.trace(function, (X, Y)))


def test_results_that_alias_leave_the_group():
    def function(x, y):
        a = (x * y).tanh()
        return a, a.view(3, 1), a.unsqueeze(0), x.t()

    assert groups_of(function, X, Y) == [["mul", "tanh"]]
    assert_like_eager(function, X, Y)


@pytest.mark.parametrize("tracked", [(True, False), (False, True), (False, False)])
def test_each_result_requires_grad_as_in_eager_mode(tracked):
    def function(x, y):
        a = y.exp()
        return a, (a * x).sin(), a > x

    assert_like_eager(function, *[each.detach().requires_grad_(flag) for each, flag in zip((X, Y), tracked)])


def test_no_gradient_is_computed_for_an_untracked_input():
    with keep_small_subgraphs():
        (subgraph,) = dt.jit.script(lambda x, y: (x * y.exp()).sum()).graph_for(X, Y.detach()).subgraphs
    assert [result is not None for result in subgraph.backward.results] == [
        v.name == "x" for v in subgraph.forward.inputs
    ]
    assert "exp_backward" not in [node.name for node in subgraph.backward.nodes]


def test_an_unused_result_adds_no_nan():
    def function(x):
        a = x * 0
        return a + x, a.sqrt()

    assert_like_eager(function, X, used={0})


@pytest.mark.parametrize(("length", "count"), [(1, 0), (4, 0), (5, 1)])
def test_small_groups_are_inlined(length, count):
    assert len(chain(length).graph_for(X).subgraphs) == count


def test_a_group_is_one_node():
    result = chain(5)(X)
    assert result.grad_fn.name() == "subgraph"
    assert result.grad_fn.next_functions[0][0].variable is X


def test_without_gradients_there_is_no_subgraph():
    function = chain(5)
    assert function.graph_for(X.detach()).subgraphs == []
    with dt.no_grad():
        assert function.graph_for(X).subgraphs == []
        assert not function(X).requires_grad


def test_the_switch_nests_restores_and_belongs_to_its_thread():
    function, elsewhere = chain(1), []

    def count():
        return len(function.graph_for(X).subgraphs)

    with pytest.raises(KeyError), keep_small_subgraphs():
        assert count() == 1
        with keep_small_subgraphs(False):
            assert count() == 0
        thread = threading.Thread(target=lambda: elsewhere.append(count()))
        thread.start()
        thread.join()
        assert count() == 1
        raise KeyError
    assert (count(), elsewhere) == (0, [0])


def test_plans_are_cached_by_kind_and_not_by_size():
    function = chain(5)
    graph = function.graph_for(X)
    assert function.graph_for(*tensors((7,))) is graph
    others = [X.float(), X[None], X.detach(), X.to("cpu:1"), *tensors((40_000,))]
    assert len({graph, *map(function.graph_for, others)}) == 6


def test_threads_share_one_plan():
    function, graphs = chain(6), []
    threads = [threading.Thread(target=lambda: graphs.append(function.graph_for(X))) for _ in range(4)]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    assert len(graphs) == 4 and len(set(graphs)) == 1


def test_broadcast_gradients_follow_the_shapes_of_each_call():
    def function(x, y):
        return ((x * y + x).tanh() - y) * 2

    compiled = dt.jit.script(function)
    for shapes in [((2, 3), (2, 3)), ((2, 1), (1, 3)), ((1, 1), (4, 2)), ((0, 3), (1, 3))]:
        assert_like_eager(function, *tensors(*shapes), compiled=compiled)


def test_replayed_rules_follow_the_shapes_and_data_of_each_call():
    def function(x, w):
        left, _ = (x @ w.t()).chunk(2, 1)
        return dt.cat([left, x], 1).mean(0) * dt.nn.functional.linear(x, w).sum()

    compiled = dt.jit.script(function)
    for turn, rows in enumerate([2, 3, 2, *range(1, 12), 3]):
        x, w = tensors((rows, 3), (4, 3))
        assert_like_eager(function, x + turn, w, compiled=compiled, order=1)


def test_forward_mode_and_checkpointing_run_the_ops_one_by_one():
    function, x = chain(5), X.detach()
    want = dt.autograd.grad(function(X).sum(), X)[0]
    close(values(dt.func.jvp(function, (x,), (dt.ones_like(x),))[1]), values(want))
    with dt.checkpointing("balanced"):
        assert function(X).grad_fn.name() == "sin"
    close(
        values(dt.autograd.grad(dt.utils.checkpoint.checkpoint(function, X, use_reentrant=False).sum(), X)[0]),
        values(want),
    )


def test_a_value_of_an_unexpected_kind_is_still_right():
    def function(x, n):
        y = x.float() if n > 0 else 2.0 if n < 0 else x[None]
        return ((x * y).sin() * y).cos() + x

    compiled = dt.jit.script(function)
    for n in (1, 0, -1):
        assert_like_eager(function, X, n, compiled=compiled)


def test_common_subexpressions_dead_code_and_constants_go():
    def function(x):
        x.exp().sum()
        return x.sin() * x.sin() + dt.ones(3, dtype=dt.float64).cos()

    assert groups_of(function, X) == [["sin", "mul", "add"]]
    assert [node.form for node in dt.jit.script(function).graph_for(X).body.nodes].count("constant") == 1
    assert_like_eager(function, X)


def test_equal_results_and_constants_are_not_shared_with_the_caller():
    function = dt.jit.script(lambda x: (x * 2, x * 2, dt.zeros(2)))
    first, second, zeros = function(X.detach())
    first.zero_(), zeros.add_(1)
    assert second.all() and not function(X.detach())[2].any()


def test_a_saved_input_that_the_caller_overwrites_is_an_error():
    x = X * 1
    result = chain(5)(x)
    x.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        result.sum().backward()


def test_a_dropped_result_frees_its_node_without_the_collector():
    function = chain(5)
    gc.disable()
    try:
        link = weakref.ref(function(X).grad_fn)
        assert link() is None
    finally:
        gc.enable()


def test_a_recording_shows_the_group_and_not_the_planning():
    with dt.record() as recording:
        chain(5)(X).sum().backward()
    assert [node.op for node in recording.nodes if node.op != "leaf"] == ["subgraph", "sum"]


def test_observers_hear_of_a_group_once():
    class Names(Observer):
        def op_finished(self, op, *_):
            seen.append(op.name)

    function, seen = chain(5), []
    function(X)
    with Names():
        function(X)
    assert seen == ["subgraph"]


def test_a_failed_assertion_says_where_the_ops_went():
    def function(x):
        x.exp()
        return opaque(x.sin().cos()), dt.rand(2)

    graph = dt.jit.script(function).graph_for(X)
    with pytest.raises(AssertionError) as failure:
        dt.testing.assert_autodiff_node(graph, ["exp", "sin", "rand", "tanh"])
    lines = str(failure.value).splitlines()
    assert "exp: 1 removed by the pass 'dead code'" in lines[1]
    assert "test_subgraphs.py, line" in lines[2] and "was inlined" in lines[2]
    assert "cannot join" in lines[3] and "tanh: not in the graph" in lines[4]
    with pytest.raises(AssertionError, match="sin: 5 in subgraph 0"):
        dt.testing.assert_autodiff_node(chain(5).graph_for(X), ["sin"], should_autodiff_node=False)


def one_chain(x, weights):
    for weight in weights:
        x = (x @ weight).tanh()
    return [x]


def many_consumers(x, weights):
    states = []
    for weight in weights:
        x = (x @ weight).tanh()
        states.append(x * 2)
    return states


def far_consumers(x, weights):
    early = [dt.nn.functional.dropout(x, 0.5) * weight for weight in weights]
    late = [dt.nn.functional.dropout(each, 0.5) for each in early]
    return [a * b for a, b in zip(early, reversed(late))]


@pytest.mark.parametrize("function", [one_chain, many_consumers, far_consumers])
def test_the_work_of_planning_grows_in_proportion_to_the_trace(function):
    def calls(length):
        x, *weights = tensors(*[(2, 2)] * (length + 1))
        with cProfile.Profile() as profile:
            program = reloaded(dt.jit.trace(lambda x: function(x, weights), x, check_trace=False))
            program(x)[-1].sum().backward()
        return pstats.Stats(profile).total_calls

    calls(2)  # Whatever is done only once.
    assert calls(160) < 2.15 * calls(80)


def test_a_producer_gathers_any_number_of_consumers():
    x, *weights = tensors(*[(2, 2)] * 151)
    (subgraph,) = dt.jit.trace(many_consumers, (x, weights)).graph_for(x, weights).subgraphs
    assert len(subgraph.ops) == 450


def test_ops_that_move_past_several_opaque_writes_read_the_values_of_their_own_time():
    @dt.jit.ignore
    def bump(t):
        t.add_(1)

    def function(x, y):
        first = x * y
        bump(y)
        second = x * y
        bump(y)
        return first * second * y

    x, y = dt.tensor(2.0, requires_grad=True), dt.tensor(3.0)
    scripted = dt.jit.script(function)
    with keep_small_subgraphs(True):
        assert [each.ops for each in scripted.graph_for(x, y).subgraphs] == [["mul"] * 4]
        result = scripted(x, y)
    assert (result.item(), dt.autograd.grad(result, x)[0].item()) == (240, 240)
