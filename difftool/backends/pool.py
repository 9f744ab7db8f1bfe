"""The buffer pool: large host buffers are kept for the next request instead of being returned to the system."""

import math
import threading
import weakref
from typing import Any

import numpy as np

Block = np.ndarray[Any, np.dtype[np.uint8]]

MIN_BYTES = 64 * 1024
"""Smaller buffers come from NumPy, whose own allocator is quicker than this one."""

CAP_BYTES = 2 * 1024**3
"""The most that idle buffers may hold together."""


class _Switch(threading.local):
    reuse = True


switch = _Switch()
"""`switch.reuse` is False where this thread wants no pool and no overwriting."""


class Pool:
    """Hands out arrays whose memory comes back when the last array on it dies.

    It takes no lock, because a finalizer can run in the middle of any method here.
    """

    def __init__(self, cap: int = CAP_BYTES) -> None:
        self.cap = cap
        self.live_bytes = self.peak_bytes = self.pooled_bytes = self.allocations = self.reuses = 0
        self._idle: dict[int, list[Block]] = {}
        self._live: dict[int, weakref.ref[Any]] = {}

    def empty(self, shape: tuple[int, ...], dtype: Any) -> Any:
        dtype = np.dtype(dtype)
        size = math.prod(shape) * dtype.itemsize
        if size < MIN_BYTES:
            return np.empty(shape, dtype)
        if not switch.reuse:
            return self.count(np.empty(shape, dtype))
        block = self._take(size)
        # NumPy points every view's `.base` at this array, so it lives exactly as long as the memory is in use.
        owner = np.frombuffer(memoryview(block), dtype)
        self._follow(owner, block)
        return owner.reshape(shape)

    def count(self, array: Any) -> Any:
        """Include an array that NumPy allocated in the figures."""
        owner = array.base if isinstance(array.base, np.ndarray) else array
        if owner.nbytes >= MIN_BYTES and id(owner) not in self._live:
            self.allocations += 1
            self._follow(owner, None)
        return array

    def empty_cache(self) -> None:
        for size in list(self._idle):
            self.pooled_bytes -= size * len(self._idle.pop(size, ()))

    def _take(self, size: int) -> Block:
        try:
            block = self._idle[size].pop()
        except (KeyError, IndexError):
            self.allocations += 1
            try:
                return np.empty(size, np.uint8)
            except MemoryError:
                self.empty_cache()
                return np.empty(size, np.uint8)
        self.pooled_bytes -= size
        self.reuses += 1
        return block

    def _follow(self, owner: Any, block: Block | None) -> None:
        key, size = id(owner), owner.nbytes

        def give_back(_: object) -> None:
            del self._live[key]
            self.live_bytes -= size
            if block is not None and self.pooled_bytes + size <= self.cap:
                self.pooled_bytes += size
                self._idle.setdefault(size, []).append(block)

        self._live[key] = weakref.ref(owner, give_back)
        self.live_bytes += size
        self.peak_bytes = max(self.peak_bytes, self.live_bytes)


host_pool = Pool()
