import contextlib
import gc
import itertools
import mmap
import os
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import difftool as dt
from difftool.backends import arena, pool
from difftool.backends.pool import MIN_BYTES, Pool, host_pool

MB = 2**20
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="only Linux gives back part of a mapping")


def take(from_pool, size):
    return from_pool.empty((size,), np.uint8)


def resident():
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE


@pytest.mark.parametrize("partial_release", [True, False] if sys.platform == "linux" else [False])
@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(st.tuples(st.integers(MIN_BYTES, 9 * MIN_BYTES), st.integers(0, 7), st.booleans()), max_size=40))
def test_live_buffers_never_overlap_and_are_counted(partial_release, requests):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(arena, "_CAN_RELEASE", partial_release)
        patch.setattr(arena, "_SEGMENT_BYTES", 2 * MB)
        own, held = Pool(cap=MB), {}
        for size, slot, empties in requests:
            held[slot] = take(own, size)
            held[slot][:] = slot + 1
            if empties:
                own.empty_cache()
            assert all((array == slot + 1).all() and array.ctypes.data % 64 == 0 for slot, array in held.items())
            assert own.live_bytes == sum(array.size for array in held.values())
        held.clear()
        own.empty_cache()
        assert (own.live_bytes, own.pooled_bytes, own._arena._segments) == (0, 0, {})


@pytest.mark.parametrize("keep", [lambda x: x[5:].reshape(-1, 1).T, np.from_dlpack, memoryview])
def test_memory_returns_only_with_its_last_user(keep):
    own = Pool()
    kept = keep(take(own, MB))
    assert (own.live_bytes, own.pooled_bytes) == (MB, 0)
    del kept
    assert (own.live_bytes, own.pooled_bytes) == (0, MB)


def test_idle_memory_of_one_size_serves_another():
    own = Pool()
    many = [take(own, MB) for _ in range(8)]
    del many
    one = take(own, 7 * MB)
    assert (own.allocations, own.reuses, own.pooled_bytes) == (8, 1, MB)
    del one
    take(own, 9 * MB)
    assert own.pooled_bytes == 9 * MB


@linux_only
def test_the_cap_and_empty_cache_lower_the_resident_size():
    own = Pool(cap=32 * MB)
    array = take(own, 96 * MB)
    array[:] = 1
    full = resident()
    del array
    assert full - resident() > 60 * MB
    assert own.pooled_bytes == 32 * MB
    own.empty_cache()
    assert full - resident() > 92 * MB


@linux_only
def test_memory_that_stays_idle_goes_back(monkeypatch):
    monkeypatch.setattr(pool, "STALE_AFTER", 50)
    own = Pool()
    take(own, 64 * MB)
    for _ in range(150):
        take(own, MB)
    assert own.pooled_bytes <= 2 * MB
    assert own.allocations == 1


def test_idle_memory_is_given_up_before_an_allocation_fails(monkeypatch):
    own, real = Pool(), arena._private_mapping

    def rationed(size):
        if size + sum(map(len, own._arena._segments.values())) > 16 * MB:
            raise MemoryError("no room")
        return real(size)

    monkeypatch.setattr(arena, "_private_mapping", rationed)
    take(own, 10 * MB)
    assert take(own, 14 * MB).size == 14 * MB
    with pytest.raises(MemoryError):
        take(own, 18 * MB)


def test_an_impossible_size_is_refused_at_once():
    with pytest.raises(MemoryError, match="GiB"):
        take(Pool(), 2**60)


def test_tracemalloc_sees_live_buffers():
    tracemalloc.start()
    try:
        array = take(Pool(), 8 * MB)
        assert tracemalloc.get_traced_memory()[0] // MB == 8
        del array
        assert tracemalloc.get_traced_memory()[0] // MB == 0
    finally:
        tracemalloc.stop()


def test_threads_and_the_cycle_collector_may_interrupt():
    own = Pool(cap=MB)

    class Litter:
        def __init__(self):
            self.array, self.cycle = take(own, MIN_BYTES), self

        def __del__(self):
            take(own, MIN_BYTES)

    def churn(mark):
        for step in range(300):
            Litter()
            array = take(own, MIN_BYTES * (1 + step % 5))
            array[:] = mark
            assert array.min() == array.max() == mark

    thresholds = gc.get_threshold()
    gc.set_threshold(3, 1000, 1000)
    try:
        with ThreadPoolExecutor(3) as threads:
            list(threads.map(churn, range(3)))
    finally:
        gc.set_threshold(*thresholds)
    gc.collect()
    assert own.live_bytes == 0


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system has no fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_writes_to_its_own_copy():
    array = take(host_pool, MB)
    array[:] = 1
    if (child := os.fork()) == 0:
        array[:] = 2
        os._exit(0)
    os.waitpid(child, 0)
    assert (array == 1).all()


def test_a_repeated_training_step_allocates_nothing():
    nn = dt.nn
    model = nn.Sequential(
        *(nn.Conv2d(3, 16, 3, padding=1), nn.BatchNorm2d(16), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()),
        *(nn.Dropout(0.1), nn.Linear(16 * 14 * 14, 64), nn.GELU(), nn.Linear(64, 10)),
    )
    optimizer, x, labels = dt.optim.Adam(model.parameters()), dt.randn(32, 3, 28, 28), dt.randint(10, (32,))
    for step in range(8):
        if step == 3:
            before = host_pool.allocations
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(x), labels).backward()
        optimizer.step()
    assert host_pool.allocations == before


def test_a_large_result_of_the_reference_is_counted_but_a_view_is_not():
    x = dt.from_numpy(np.zeros((300, 300), np.float32))
    before = host_pool.live_bytes
    views = x.T, x[1:], x.reshape(-1)
    assert host_pool.live_bytes == before
    order = views[2].argsort()
    assert host_pool.live_bytes == before + 8 * order.numel()


def test_an_interrupt_at_any_line_leaves_the_pool_sound():
    for moment in range(1, 90):
        own, lines = Pool(), iter(range(1, 10**6))
        held = [take(own, MIN_BYTES * size) for size in (1, 2, 1, 3, 1)]
        del held[3], held[1]

        def interrupt(frame, event, argument, lines=lines, moment=moment):
            if frame.f_code.co_filename.endswith(("arena.py", "extents.py")) and next(lines) == moment:
                raise KeyboardInterrupt
            return interrupt

        tracer = sys.gettrace()
        sys.settrace(interrupt)
        try:
            with contextlib.suppress(KeyboardInterrupt):
                held.append(take(own, MIN_BYTES))
                held.append(take(own, 5 * MIN_BYTES))
        finally:
            sys.settrace(tracer)
        held += [take(own, MIN_BYTES * size) for size in (2, 3, 1, 1)]
        assert not any(np.may_share_memory(a, b) for a, b in itertools.combinations(held, 2))
        assert own.live_bytes == sum(array.size for array in held)
