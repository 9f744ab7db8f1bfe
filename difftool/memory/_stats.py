"""Counts of nodes and bytes, and the switch for reuse."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from .._wording import amount, counted
from ..backends.pool import switch
from ._census import count_ops, saved_arrays, take_census, total_bytes
from ._peak import all_pools, process_meter


@dataclass(frozen=True)
class Stats:
    """Figures for the whole process. Memory that is shared counts once."""

    nodes: int
    """Live op nodes."""
    saved_bytes: int
    """What those nodes keep for backward."""
    live_bytes: int
    """What all tensors and nodes keep."""
    peak_bytes: int
    """The most that was live at once, gradients in flight included, since `reset_peak`."""
    pooled_bytes: int
    """Idle memory that waits to be reused."""
    allocations: int
    """How often a buffer of 64 KiB or more took new memory."""
    reuses: int
    """How often one came from the pool instead."""

    def __str__(self) -> str:
        return (
            f"{counted(self.nodes, 'node')} saving {amount(self.saved_bytes)}; {amount(self.live_bytes)} live, "
            f"peak {amount(self.peak_bytes)}; {amount(self.pooled_bytes)} idle in the pool, "
            f"{counted(self.allocations, 'allocation')}, {counted(self.reuses, 'reuse')}"
        )


def stats() -> Stats:
    """The figures now. It searches the whole heap, so call it between steps rather than between ops.

    >>> import difftool as dt
    >>> before = stats()
    >>> y = dt.ones(1000, requires_grad=True).exp()
    >>> stats().nodes - before.nodes, stats().saved_bytes - before.saved_bytes
    (1, 4000)
    """
    process_meter.stop()
    census = take_census()
    live_bytes = process_meter.recount(census)
    pools = all_pools()
    return Stats(
        nodes=count_ops(census.nodes),
        saved_bytes=total_bytes(saved_arrays(census.nodes)),
        live_bytes=live_bytes,
        peak_bytes=process_meter.peak,
        pooled_bytes=sum(pool.pooled_bytes for pool in pools),
        allocations=sum(pool.allocations for pool in pools),
        reuses=sum(pool.reuses for pool in pools),
    )


def reset_peak() -> None:
    """Start measuring the peak afresh.

    Until the next `stats()`, arrays of every size count, which slows small ops. After it, only those of 64 KiB or more
    are followed between two calls.
    """
    process_meter.reset()
    process_meter.start()


def empty_cache() -> None:
    """Give the pools' idle memory back to the system."""
    for pool in all_pools():
        pool.empty_cache()


@contextmanager
def reuse(enabled: bool) -> Iterator[None]:
    """With False, this thread takes new memory for every result in the block: no pool, and no overwriting."""
    if not isinstance(enabled, bool):
        raise TypeError(f"reuse: expected True or False, not {enabled!r}")
    before = switch.reuse
    try:
        switch.reuse = enabled
        yield
    finally:
        switch.reuse = before
