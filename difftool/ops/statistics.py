"""Variances, norms, running totals and softmax."""

__all__: list[str] = []


class StatisticsMethods:
    __slots__ = ()
