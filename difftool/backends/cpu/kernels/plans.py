"""Remembering how to run a kernel. Working that out takes longer than a small kernel does, and loops repeat layouts."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from numpy import ndarray

Plan = TypeVar("Plan")

_MOST_PLANS = 2048


def by_layout(make: Callable[..., Plan]) -> Callable[..., Plan]:
    """Cache `make(settings, *operands)`, which may depend only on the operands' types, shapes, strides and dtypes."""
    plans: dict[Any, Plan] = {}

    def plan_for(settings: Hashable, *operands: Any) -> Plan:
        key = settings, *[(x.shape, x.strides, x.dtype) if isinstance(x, ndarray) else type(x) for x in operands]
        try:
            return plans[key]
        except KeyError:
            pass
        if len(plans) > _MOST_PLANS:
            plans.clear()
        plan = plans[key] = make(settings, *operands)
        return plan

    return plan_for
