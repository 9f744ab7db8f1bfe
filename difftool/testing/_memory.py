"""Assertions about what a block of code does to memory."""

import gc
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from .. import memory
from ..core.backward import Walk
from ..core.node import Hub, OpNode, next_id
from ..core.observer import Observer
from ..core.source import Site, describe

_MOST_PLACES = 3


class _LatestSteps(Observer):
    """For each line that calls backward, the nodes that its latest call went through."""

    follows_ops = False

    def __init__(self) -> None:
        self.walked: dict[Site, set[int]] = {}
        self.finished_at: dict[Site, int] = {}
        self.step_began_at = 0

    def backward_finished(self, walk: Walk) -> None:
        self.walked[walk.site] = {node.id for node in walk.order}
        self.step_began_at = self.finished_at.get(walk.site, self.step_began_at)
        self.finished_at[walk.site] = next_id()

    def excuses(self, node: OpNode) -> bool:
        if node.saved is not None:
            return False
        return any(node.id in ids for ids in self.walked.values()) or (node.dead and node.id > self.step_began_at)


@contextmanager
def assert_no_leaked_graph() -> Iterator[None]:
    """Assert that no graph built in the block outlives it.

    A training loop leaves its last `loss` in a variable. That is no leak: the last step's nodes are excused once
    backward has freed what they saved. Earlier steps' nodes are not, nor is a graph that never had its backward.

    >>> import difftool as dt
    >>> w = dt.tensor(1.0, requires_grad=True)
    >>> with assert_no_leaked_graph():
    ...     total = 0.0
    ...     for step in range(3):
    ...         loss = w * w
    ...         loss.backward()
    ...         total += loss.item()  # Without .item(), this fails.
    """
    __tracebackhide__ = True
    began_at = next_id()
    with _LatestSteps() as steps:
        yield
    gc.collect()  # A graph that only garbage holds is as good as gone.
    # By `type`, because `isinstance` would ask every proxy object in the process for its class.
    made = [node for node in gc.get_objects() if issubclass(type(node), OpNode) and node.id > began_at]
    leaked = sorted(
        (node for node in made if not steps.excuses(node) and not isinstance(node, Hub)), key=lambda node: node.id
    )
    if not leaked:
        return
    verb = "is" if len(leaked) == 1 else "are"
    lines = [f"the block leaked a graph: {_nodes(len(leaked))} that it made {verb} still alive"]
    places = Counter(describe(node.site) for node in leaked)
    lines += [f"  {_nodes(count)} from {place}" for place, count in places.most_common(_MOST_PLACES)]
    if holders := memory.why_alive(leaked[0]):
        lines.append(f"The oldest is held by {', '.join(f'`{holder.name}`' for holder in holders[:_MOST_PLACES])}.")
    lines.append("Keep loss.item() or t.detach() instead of the tensor, or evaluate under difftool.no_grad().")
    del made, leaked  # Or the traceback would keep the graph alive.
    raise AssertionError("\n".join(lines))


def _nodes(count: int) -> str:
    return f"{count:,} node{'' if count == 1 else 's'}"


# For each open `assert_peak_bytes`, its peak so far: an inner one resets the engine's count.
_peaks: dict[object, int] = {}


@contextmanager
def assert_peak_bytes(limit: float) -> Iterator[None]:
    """Assert that tensors never take more than `limit` bytes in the block, beyond what they took at its start.

    It resets `difftool.memory.stats().peak_bytes`.

    >>> import difftool as dt
    >>> with assert_peak_bytes(5_000_000):
    ...     x = dt.ones(1000, 1000)
    """
    __tracebackhide__ = True
    if not limit >= 0:
        raise ValueError(f"assert_peak_bytes: the limit must be 0 or more bytes, not {limit}")
    gc.collect()  # Garbage that went during the block would hide as much growth.
    block = object()
    start = _peaks[block] = _note_peak()
    memory.reset_peak()
    try:
        yield
    finally:
        _note_peak()
        growth = _peaks.pop(block) - start
        if _peaks:
            memory.reset_peak()  # Reading the figures stopped the count of small arrays, which outer blocks need.
    if growth > limit:
        raise AssertionError(f"the block's tensors peaked at {growth:,} bytes, over the limit of {limit:,.0f}")


def _note_peak() -> int:
    """Credit the peak so far to every open block, and give the bytes that are live."""
    now = memory.stats()
    for block, peak in list(_peaks.items()):
        _peaks[block] = max(peak, now.peak_bytes)
    return now.live_bytes
