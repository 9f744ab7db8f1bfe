"""Ordering and counting."""

__all__: list[str] = []


class SortingMethods:
    __slots__ = ()
