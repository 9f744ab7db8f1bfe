import pytest

import difftool as dt
from difftool.testing import assert_finite_gradients, assert_no_leaked_graph, assert_peak_bytes


@pytest.fixture
def w():
    return dt.tensor([1.0, 2.0], requires_grad=True)


def test_a_tidy_loop_and_an_older_graph_are_no_leak(w):
    older = w * w
    with assert_no_leaked_graph():
        for _ in range(3):
            hidden = (w * w).tanh()
            aside = hidden.exp()
            loss = hidden.sum()
            loss.backward()
            other = (w * w).sum()
            other.backward()
        cycle = [w * w]
        cycle.append(cycle)
        del cycle
    assert older.requires_grad and aside.requires_grad


@pytest.mark.parametrize("loss_of", [lambda w: (w * w).sum(), lambda w: w.sum()])
def test_keeping_each_loss_is_a_leak(w, loss_of):
    kept = []
    with (
        pytest.raises(AssertionError, match=r"leaked a graph(.|\n)*test_assertions.py(.|\n)*held by `kept"),
        assert_no_leaked_graph(),
    ):
        for _ in range(2):
            kept.append(loss_of(w))
            kept[-1].backward()


def test_a_graph_that_can_still_run_is_a_leak(w):
    kept = []
    with pytest.raises(AssertionError, match="1 node that it made is"), assert_no_leaked_graph():
        kept.append(w + 1)
    with pytest.raises(AssertionError, match="leaked"), assert_no_leaked_graph():
        kept.append((w * w).sum())
        kept[-1].backward(retain_graph=True)


@pytest.mark.parametrize("assertion", [assert_no_leaked_graph, lambda: assert_peak_bytes(0)])
def test_an_error_in_the_block_comes_through(w, assertion):
    with pytest.raises(KeyError), assertion():
        raise KeyError(w * w)


def test_the_peak_counts_what_came_and_went_but_not_what_was_there():
    older = dt.ones(2_000_000)
    with assert_peak_bytes(5_000_000):
        dt.ones(1_000_000)
    with pytest.raises(AssertionError, match=r"peaked at 4,\d{3},\d{3} bytes"), assert_peak_bytes(3_000_000):
        older[:1_000_000] + 1


def test_small_arrays_count_too():
    with pytest.raises(AssertionError, match="peaked at"), assert_peak_bytes(30_000):
        with assert_peak_bytes(0):
            pass
        [dt.ones(1000) + 1 for _ in range(10)]


def test_an_inner_block_does_not_hide_the_outer_peak():
    with pytest.raises(AssertionError, match="limit of 3,000,000"), assert_peak_bytes(3e6):
        dt.ones(1_000_000)
        with assert_peak_bytes(1000):
            pass


def test_finite_gradients_of_a_module():
    model = dt.nn.Sequential(dt.nn.Linear(2, 2), dt.nn.Linear(2, 1))
    model[0].bias.requires_grad_(False)
    with pytest.raises(AssertionError, match=r"3 of 3 .*\n  0.weight: no gradient"):
        assert_finite_gradients(model)
    assert_finite_gradients(model, gradients=dt.gradients(model(dt.ones(2)).sum()))
    model(dt.ones(2)).sum().backward()
    assert_finite_gradients(model.parameters())
    model[1].weight.grad[0, 1] = dt.nan
    with pytest.raises(AssertionError, match=r"1.weight: 1 of 2 values not finite, the first being nan at \[0, 1\]"):
        assert_finite_gradients(model)


def test_finite_gradients_refuses_to_check_nothing():
    with pytest.raises(ValueError, match="nothing is checked"):
        assert_finite_gradients([dt.ones(1)])
    with pytest.raises(TypeError, match="not float"):
        assert_finite_gradients(1.0)


@pytest.mark.parametrize("look", [dt.memory.stats, dt.memory.reset_peak, dt.memory.report])
@pytest.mark.parametrize("looks_first", [True, False])
def test_looking_at_memory_in_the_block_hides_no_peak(look, looks_first):
    with pytest.raises(AssertionError, match="peaked at 400,000 bytes"), assert_peak_bytes(399_999):
        if looks_first:
            look()
        tensors = [dt.ones(50_000), *(dt.ones(1000) for _ in range(50))]
        del tensors
        if not looks_first:
            look()


def test_a_limit_or_a_benchmark_leaves_the_peak_of_the_process_alone():
    dt.memory.reset_peak()
    dt.ones(1_000_000)
    with assert_peak_bytes(100):
        dt.ones(1)
    dt.bench.run(dt.tanh, dt.ones(2), repeats=1)
    after = dt.memory.stats()
    assert after.peak_bytes - after.live_bytes > 3_900_000


def test_a_limit_is_a_number():
    with pytest.raises(TypeError, match="number of bytes"), assert_peak_bytes("1 MB"):
        pass
