"""A set of stretches of memory, in which neighbours merge."""

from bisect import bisect_left, insort


class Extents:
    """Disjoint ranges of addresses, each known by its start.

    >>> free = Extents()
    >>> free.add(0, 10), free.add(30, 5), free.add(10, 10)
    (None, None, None)
    >>> free.by_size, free.best_fit(4), free.best_fit(6), free.best_fit(21)
    ([(5, 30), (20, 0)], 30, 0, None)
    """

    def __init__(self) -> None:
        self.sizes: dict[int, int] = {}
        self.by_size: list[tuple[int, int]] = []  # (size, start), sorted.
        self.total = 0
        self._starts: dict[int, int] = {}  # By end.

    def add(self, start: int, size: int) -> None:
        if start + size in self.sizes:
            size += self.remove(start + size)
        if start in self._starts:
            start = self._starts[start]
            size += self.remove(start)
        self.sizes[start] = size
        self._starts[start + size] = start
        self.total += size
        insort(self.by_size, (size, start))

    def remove(self, start: int) -> int:
        """Take a whole range out, and give its size."""
        size = self.sizes.pop(start)
        del self._starts[start + size], self.by_size[bisect_left(self.by_size, (size, start))]
        self.total -= size
        return size

    def take(self, start: int, size: int) -> None:
        """Take out the beginning of a range."""
        if rest := self.remove(start) - size:
            self.add(start + size, rest)

    def best_fit(self, size: int) -> int | None:
        """The start of the smallest range that is large enough; of equals, the lowest."""
        position = bisect_left(self.by_size, (size, 0))
        return self.by_size[position][1] if position < len(self.by_size) else None
