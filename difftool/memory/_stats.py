"""Counts of nodes and bytes, and the switch for reuse."""

from __future__ import annotations

import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ..backends.devices import backends
from ..backends.pool import MIN_BYTES, host_pool, switch
from ..core.observer import Observer
from ..core.plan import Pieces
from ..core.tensor import TensorBase
from ._census import Placed, count_ops, saved_arrays, take_census, total_bytes
from ._wording import amount, counted

if TYPE_CHECKING:
    from ..backends.namespace import Array
    from ..core.backward import Walk
    from ..core.node import Node, OpNode
    from ..core.op import Op
    from ..core.recipes import Recipe
    from ..ops.tensor import Tensor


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


class _PeakMeter(Observer):
    """Pools follow their own peak for free. This adds the host arrays that are too small for a pool.

    That costs time on every op, so it runs only from `reset_peak` to the next `stats`.
    """

    def __init__(self) -> None:
        self.peak = 0
        self.small_bytes = 0
        # Large arrays that came through `from_numpy`, less the buffers that only NumPy arrays or kernels still hold.
        self.foreign_bytes = 0
        self._followed: dict[int, weakref.ref[Any]] = {}

    def recount(self, arrays: Iterable[Placed], live_bytes: int) -> None:
        for placed in arrays:
            self._follow(*placed)
        self.foreign_bytes = live_bytes - self.small_bytes - sum(pool.live_bytes for pool in _pools())

    def sample(self) -> None:
        pools = _pools()
        self.peak = max(self.peak, self.small_bytes + self.foreign_bytes + sum(pool.peak_bytes for pool in pools))
        for pool in pools:
            pool.peak_bytes = pool.live_bytes

    def _follow(self, array: Array, backend: Any) -> None:
        owner = backend.owner(array)
        key, size = id(owner), owner.nbytes
        if backend.is_host and size < MIN_BYTES and key not in self._followed:

            def forget(_: object) -> None:
                del self._followed[key]
                self.small_bytes -= size

            self._followed[key] = weakref.ref(owner, forget)
            self.small_bytes += size

    def op_finished(self, op: Op, inputs: Sequence[Any], options: dict[str, Any], results: Sequence[Tensor]) -> None:
        for tensor in (*inputs, *results):
            if isinstance(tensor, TensorBase):
                self._follow(tensor._array, tensor._backend)
        self.sample()

    def contributed(self, walk: Walk, node: OpNode, position: int, contribution: Any) -> None:
        if not isinstance(contribution, Pieces):
            parent = node.inputs[position]
            for gradient in (contribution, walk.pending[parent]):
                self._follow(walk.array(gradient), parent.backend)
            self.sample()

    def recomputed(self, recipe: Recipe, array: Array) -> None:
        self._follow(array, recipe.backend)

    def depositing(self, node: Node, tensor: Tensor, grad: Tensor) -> None:
        self.sample()


_meter = _PeakMeter()


def _pools() -> list[Any]:
    return list({id(pool): pool for pool in (host_pool, *(each.pool for each in list(backends.values())))}.values())


def stats() -> Stats:
    """The figures now. It searches the whole heap, so call it between steps rather than between ops.

    >>> import difftool as dt
    >>> before = stats()
    >>> y = dt.ones(1000, requires_grad=True).exp()
    >>> stats().nodes - before.nodes, stats().saved_bytes - before.saved_bytes
    (1, 4000)
    """
    _meter.stop()
    census = take_census()
    live_bytes = total_bytes(census.arrays())
    _meter.sample()
    _meter.recount(census.arrays(), live_bytes)
    _meter.peak = max(_meter.peak, live_bytes)
    pools = _pools()
    return Stats(
        nodes=count_ops(census.nodes),
        saved_bytes=total_bytes(saved_arrays(census.nodes)),
        live_bytes=live_bytes,
        peak_bytes=_meter.peak,
        pooled_bytes=sum(pool.pooled_bytes for pool in pools),
        allocations=sum(pool.allocations for pool in pools),
        reuses=sum(pool.reuses for pool in pools),
    )


def reset_peak() -> None:
    """Start measuring the peak afresh.

    Until the next `stats()`, arrays of every size count, which slows small ops. After it, only those of 64 KiB or more
    are followed between two calls.
    """
    _meter.peak = stats().live_bytes
    _meter.start()


def empty_cache() -> None:
    """Give the pools' idle memory back to the system."""
    for pool in _pools():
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
