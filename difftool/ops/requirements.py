"""Checks of arguments that the ops on shapes and indices share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..backends.namespace import Shape
from ..core.source import explain
from .arguments import axis, ints, require_tensors


def shape_of(op: str, value: Any) -> Shape:
    require_tensors(op, value)
    shape: Shape = value._array.shape
    return shape


def rank(op: str, value: Any) -> int:
    return len(shape_of(op, value))


def existing_axis(op: str, dim: int, ndim: int) -> int:
    """Like `axis`, but a 0-d tensor has none."""
    if not ndim:
        raise IndexError(explain(op, f"Dimension specified as {dim} but tensor has no dimensions"))
    return axis(op, dim, ndim)


def distinct_axes(op: str, dims: Sequence[int], ndim: int) -> tuple[int, ...]:
    """The dimensions counted from the front, in the order given."""
    found = tuple(axis(op, dim, ndim) for dim in dims)
    if len(set(found)) < len(found):
        raise RuntimeError(explain(op, f"a dimension appears more than once in {tuple(dims)}"))
    return found


def spread_ints(op: str, given: Sequence[Any], by_keyword: Any) -> tuple[int, ...]:
    """Ints that come one by one, as a sequence, or as a keyword argument."""
    if bool(given) == (by_keyword is not None):
        raise TypeError(explain(op, "expected ints or one sequence of them, either by position or by keyword"))
    return ints(op, given or [by_keyword])
