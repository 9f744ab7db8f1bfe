"""The memory of one GPU. `difftool.memory` gives figures for all devices together."""

from __future__ import annotations

from ..backends.devices import DeviceLike, backends
from ._devices import gpu


def _figure(function: str, device: DeviceLike | None, *names: str) -> int:
    backend = backends.get(gpu(function, device))
    return sum(getattr(backend.pool, name) for name in names) if backend else 0


def memory_allocated(device: DeviceLike | None = None) -> int:
    """The bytes that arrays take on a GPU, each rounded up to 512."""
    return _figure("memory_allocated", device, "live_bytes")


def memory_reserved(device: DeviceLike | None = None) -> int:
    """Those bytes, and the idle ones that wait to be reused."""
    return _figure("memory_reserved", device, "live_bytes", "pooled_bytes")


def max_memory_allocated(device: DeviceLike | None = None) -> int:
    """The most that `memory_allocated` has been since `reset_peak_memory_stats`."""
    return _figure("max_memory_allocated", device, "highest_bytes")


def reset_peak_memory_stats(device: DeviceLike | None = None) -> None:
    """Start measuring `max_memory_allocated` afresh."""
    if backend := backends.get(gpu("reset_peak_memory_stats", device)):
        backend.pool.highest_bytes = backend.pool.live_bytes


def empty_cache() -> None:
    """Give the idle memory of every GPU back to the driver."""
    for backend in list(backends.values()):
        if backend.device.type == "cuda":
            backend.pool.empty_cache()
