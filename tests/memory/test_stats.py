import tracemalloc

import numpy as np
import pytest

import difftool as dt

pytestmark = pytest.mark.usefixtures("no_cycle_collector")


def build(x):
    for _ in range(8):
        x = (x * 1.5).sin()
    return x.sum()


@pytest.fixture
def traced():
    """The bytes that Python's own tracer has seen since the start: now, and at the most."""
    yield tracemalloc.get_traced_memory
    tracemalloc.stop()


@pytest.mark.parametrize("size", [12_000, 400_000])
def test_bytes_agree_with_tracemalloc(traced, size):
    x = dt.ones(size, requires_grad=True)
    dt.gradients(build(x))  # Any kernel is compiled before tracing starts.
    dt.memory.empty_cache()
    before = dt.memory.stats()
    dt.memory.reset_peak()
    tracemalloc.start()
    loss = build(x)
    dt.memory.empty_cache()
    (outside, outside_peak), built = traced(), dt.memory.stats()
    assert built.nodes - before.nodes == 17
    assert built.saved_bytes - before.saved_bytes == 8 * 4 * size
    assert built.live_bytes - before.live_bytes == pytest.approx(outside, rel=0.08)
    assert built.peak_bytes - before.live_bytes == pytest.approx(outside_peak, rel=0.08)
    loss.backward()
    after = dt.memory.stats()
    assert after.saved_bytes == before.saved_bytes
    assert after.live_bytes - before.live_bytes == 4 * size + 4


def test_shared_storage_counts_once_and_a_view_counts_whole():
    before = dt.memory.stats().live_bytes
    array = np.zeros(1000)
    tensors = [dt.from_numpy(array)[:10], dt.from_numpy(array[500:])]
    assert dt.memory.stats().live_bytes - before == 8000
    tensors.clear()
    assert dt.memory.stats().live_bytes == before


def test_the_peak_remembers_and_resets():
    dt.memory.reset_peak()
    start = dt.memory.stats().live_bytes
    dt.zeros(1_000_000)
    assert dt.memory.stats().peak_bytes - start == pytest.approx(4_000_000, rel=0.01)
    dt.memory.reset_peak()
    assert dt.memory.stats().peak_bytes - start == pytest.approx(0, abs=40_000)


def test_empty_cache():
    dt.zeros(1_000_000)
    assert dt.memory.stats().pooled_bytes >= 4_000_000
    dt.memory.empty_cache()
    assert dt.memory.stats().pooled_bytes == 0


def test_report_describes_each_graph():
    w = dt.ones(1_000_000, requires_grad=True)
    waiting = w.exp().sum()
    h = w[:3].exp()
    done, metric = h.sum(), (h * h).sum()
    done.backward()
    first, *others = dt.memory.report().split("\n\n")[1:]
    assert "held by waiting" in first and "4 MB  exp, test_stats.py" in first
    assert any("5 nodes saving 0 B, 1 consumed, 1 unavailable" in each and "metric" in each for each in others)
    assert waiting.requires_grad and metric.requires_grad
