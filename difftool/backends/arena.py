"""Memory from the system, cut into buffers. A freed buffer merges with its neighbours, so any size can reuse it."""

import contextlib
import mmap
import sys
from collections.abc import Mapping

from .extents import Extents

_CAN_RELEASE = sys.platform == "linux"
"""Whether part of a mapping can be given back at once. Elsewhere only a whole one can, so they are kept small."""

_SEGMENT_BYTES = 2**32 if _CAN_RELEASE else 2**25  # Only addresses: a page costs nothing until it is touched.
_OFFSET_BITS = 48  # An address here is a segment's number, then an offset into it.
_HUGE_PAGE = 2**21


class Arena:
    """Free memory is *warm* if the process still has its pages, and *cold* if it is only addresses. Not thread-safe."""

    def __init__(self) -> None:
        self.warm = Extents()
        self._cold = Extents()
        self._segments: dict[int, mmap.mmap] = {}

    def locate(self, address: int) -> tuple[mmap.mmap, int]:
        number, offset = divmod(address, 1 << _OFFSET_BITS)
        return self._segments[number], offset

    def reuse(self, size: int) -> int | None:
        """The address of `size` warm bytes, if there are so many side by side."""
        address = self.warm.best_fit(size)
        if address is not None:
            self.warm.take(address, size)
        return address

    def grow(self, size: int) -> int:
        """The address of `size` bytes, as few of them cold as can be."""
        for have, address in reversed(self.warm.by_size):
            if have + self._cold.sizes.get(address + have, 0) >= size:
                self.warm.remove(address)
                self._cold.take(address + have, size - have)
                return address
        found = self._cold.best_fit(size)
        if found is None:
            found = self._map(size)
        self._cold.take(found, size)
        return found

    def shrink(self, keep: int) -> None:
        """Give warm memory back to the system, from the largest stretch down, until at most `keep` bytes are left."""
        for size, address in self.warm.by_size[::-1]:
            excess = -(-(self.warm.total - keep) // mmap.PAGESIZE) * mmap.PAGESIZE
            if excess <= 0:
                break
            segment, offset = self.locate(address)
            if _CAN_RELEASE:
                kept = max(size - excess, 0)
                segment.madvise(mmap.MADV_DONTNEED, offset + kept, size - kept)
            elif offset == 0 and size + self._cold.sizes.get(address + size, 0) == len(segment):
                kept = 0
            else:
                continue
            self.warm.remove(address)
            if kept:
                self.warm.add(address, kept)
            self._cold.add(address + kept, size - kept)
            if self._cold.sizes.get(address - offset) == len(segment):
                self._cold.remove(address - offset)
                del self._segments[address >> _OFFSET_BITS]

    def rebuild(self, in_use: Mapping[int, int]) -> None:
        """Forget what was free, and work it out again from the addresses and sizes that are in use."""
        self.warm, self._cold = Extents(), Extents()
        for number, segment in self._segments.items():
            end = first = number << _OFFSET_BITS
            for start in [*sorted(each for each in in_use if each >> _OFFSET_BITS == number), first + len(segment)]:
                if start > end:
                    self.warm.add(end, start - end)
                end = start + in_use.get(start, 0)
        self.shrink(0)

    def _map(self, size: int) -> int:
        size = -(-size // _HUGE_PAGE) * _HUGE_PAGE
        try:
            segment = _private_mapping(max(size, _SEGMENT_BYTES))
        except MemoryError:  # Addresses may be rationed too.
            segment = _private_mapping(size)
        with contextlib.suppress(AttributeError, OSError):  # Huge pages make first touches and long strides cheaper.
            segment.madvise(mmap.MADV_HUGEPAGE)
        number = max(self._segments, default=0) + 1
        self._segments[number] = segment
        self._cold.add(number << _OFFSET_BITS, len(segment))
        return number << _OFFSET_BITS


def _private_mapping(size: int) -> mmap.mmap:
    try:
        if sys.platform == "win32":
            return mmap.mmap(-1, size)
        return mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)  # A forked child must get copies, not our own pages.
    except (OSError, OverflowError):
        raise MemoryError(f"the system cannot give {size / 2**30:,.1f} GiB of memory for a tensor") from None
