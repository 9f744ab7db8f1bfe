import threading
import weakref

import numpy as np
import pytest

import difftool as dt

pytestmark = pytest.mark.usefixtures("no_cycle_collector")


def leaf(*values):
    return dt.tensor(values or (0.5, -1.0, 2.0), dtype=dt.float64, requires_grad=True)


def counts():
    stats = dt.memory.stats()
    return np.array([stats.nodes, stats.saved_bytes, stats.live_bytes])


def test_backward_on_one_graph_leaves_another_usable():
    a, b = leaf(), leaf()
    first, second = (a * a).sum(), b.exp().sum()
    first.backward()
    second.backward()
    assert a.grad.tolist() == [1, -2, 4]
    assert b.grad.tolist() == b.exp().tolist()


def test_second_backward_through_a_shared_intermediate_changes_nothing_and_names_the_first():
    x, other = leaf(), leaf()
    h = x.exp()
    first, second = h.sum(), (h + other).sum()
    first.backward()  # the first one
    before = x.grad.tolist()
    with pytest.raises(RuntimeError, match=r"(?s)second time.*x\.exp\(\).*# the first one.*retain_graph"):
        second.backward()
    assert x.grad.tolist() == before
    assert other.grad is None


def test_losses_that_share_only_a_leaf_both_succeed():
    x = leaf()
    first, second = (x * x).sum(), (x * x * x).sum()
    first.backward()
    second.backward()
    assert x.grad.tolist() == [1.75, 1, 16]


def test_a_bridge_dies_with_one_tree_and_the_other_tree_lives():
    a, b = leaf(), leaf()
    left, right = (a * a).sum(), (b * b).sum()
    bridge = left * right
    left.backward()
    with pytest.raises(RuntimeError, match="second time"):
        bridge.backward()
    assert b.grad is None
    right.backward()
    assert b.grad.tolist() == [1, -2, 4]


def test_a_node_that_saved_nothing_runs_again():
    x = leaf()
    y = (x * 3 + 1).sum()
    y.backward()
    y.backward()
    assert x.grad.tolist() == [6, 6, 6]


def test_abandoned_graphs_leave_counts_flat():
    w = leaf()
    kept = w.exp()
    before = counts()
    for _ in range(500):
        (kept * w).tanh().sum()
    assert (counts() == before).all()
    assert len(kept.grad_fn.consumers) < 64


def test_backward_inside_a_backward_step():
    x, inner = leaf(), leaf()
    inner_loss = (inner * inner).sum()
    h = x * x
    h.register_hook(lambda grad: inner_loss.backward())
    h.sum().backward()
    assert x.grad.tolist() == inner.grad.tolist() == [1, -2, 4]


def test_threads_share_leaves():
    w = dt.randn(40, dtype=dt.float64, requires_grad=True)

    def work(k):
        for step in range(60):
            (w * (k + step / 60)).sin().sum().backward()

    for k in range(4):
        work(k)
    serial, w.grad = w.grad, None
    threads = [threading.Thread(target=work, args=(k,)) for k in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    np.testing.assert_allclose(w.grad.numpy(), serial.numpy(), atol=1e-10)


def test_a_graph_built_on_one_thread_is_differentiated_on_another():
    x = leaf()
    thread = threading.Thread(target=(x * x).sum().backward)
    with dt.no_grad():
        thread.start()
        thread.join()
    assert x.grad.tolist() == [1, -2, 4]


def test_a_million_ops_need_no_recursion():
    x = y = dt.tensor(1.0, dtype=dt.float64, requires_grad=True)
    for step in range(1_000_000):
        y = y + 1.0
        if step == 0:
            first = weakref.ref(y.grad_fn)
    y.backward()
    assert (y.item(), x.grad.item()) == (1_000_001, 1)
    del y
    assert first() is None


@pytest.mark.parametrize(("policy", "kept"), [("full", False), ("consumed", True)])
def test_a_kept_metric_gives_up_its_arrays(policy, kept):
    x = leaf()
    h = x.exp() + 1
    array = weakref.ref(h._array)
    metric, loss = (h * h).mean(), h.sum()
    del h
    with dt.memory.policy(policy):
        loss.backward()
    assert (array() is not None) == kept
    assert metric.grad_fn is not None


def test_differentiating_an_unavailable_node_names_both_remedies():
    def attempt():
        h = leaf().exp()
        metric = (h * h).sum()
        h.sum().backward()
        return dt.autograd.grad(metric, h)[0], h

    with pytest.raises(RuntimeError, match=r'(?s)unavailable.*retain_graph.*"consumed"'):
        attempt()
    with dt.memory.policy("consumed"):
        slope, h = attempt()
    assert slope.tolist() == (2 * h).tolist()


def test_a_node_with_one_live_path_stays_available():
    a, b = leaf(), leaf()
    h = a.exp()
    mixed = (h * b).sum()
    h.sum().backward()
    assert dt.autograd.grad(mixed, b)[0].tolist() == h.tolist()


def test_a_node_made_after_the_backward_is_not_touched():
    h = leaf().exp()
    h.sum().backward()
    later = (h * h).sum()
    (leaf() ** 2).sum().backward()
    assert dt.autograd.grad(later, h)[0].tolist() == (2 * h).tolist()


def test_the_off_policy_frees_nothing_until_its_block_ends():
    w = leaf()
    w.grad = dt.zeros_like(w)
    before = counts()
    with dt.memory.policy("off"):
        history = []
        for _ in range(3):
            w.exp().sin().sum().backward()
            history.append(counts())
    assert (np.diff([before, *history], axis=0) > 0).all()
    assert (counts() == before).all()


def test_what_was_consumed_under_the_off_policy_goes_at_its_end():
    with dt.memory.policy("off"):
        loss = leaf().exp().sum()
        loss.backward()
        loss.backward()
    with pytest.raises(RuntimeError, match="second time"):
        loss.backward()


def test_arrays_go_as_the_walk_passes_them():
    early = leaf().exp()
    late = early.exp()
    array, gone = weakref.ref(late._array), []
    early.register_hook(lambda grad: gone.append(array() is None))
    loss = late.sum()
    del late
    loss.backward()
    assert gone == [True]


def test_unknown_policy():
    with pytest.raises(ValueError, match="'full', 'consumed' or 'off'"), dt.memory.policy("some"):
        pass
