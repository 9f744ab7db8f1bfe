"""Picking and placing elements by index tensors."""

__all__: list[str] = []


class GatheringMethods:
    __slots__ = ()
