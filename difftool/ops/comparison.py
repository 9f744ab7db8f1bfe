"""Comparisons, logic, and choosing between values."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..core.dispatch import apply
from ..core.op import elementwise

if TYPE_CHECKING:
    from .tensor import Tensor

__all__ = ["eq", "ge", "gt", "isinf", "isnan", "le", "lt", "maximum", "minimum", "ne", "relu", "where"]

ISNAN = elementwise("isnan", "x", "isnan(x)")
ISINF = elementwise("isinf", "x", "isinf(x)")
RELU = elementwise("relu", "x", "maximum(x, 0)", {"x": "where(out <= 0, 0, grad)"})
EQ = elementwise("eq", "x y", "x == y")
NE = elementwise("ne", "x y", "x != y")
LT = elementwise("lt", "x y", "x < y")
LE = elementwise("le", "x y", "x <= y")
GT = elementwise("gt", "x y", "x > y")
GE = elementwise("ge", "x y", "x >= y")
AND = elementwise("bitwise_and", "x y", "x & y")
OR = elementwise("bitwise_or", "x y", "x | y")
MAXIMUM = elementwise(
    "maximum",
    "x y",
    "maximum(x, y)",
    {"x": "where(x < y, 0, where(x == y, grad / 2, grad))", "y": "where(x > y, 0, where(x == y, grad / 2, grad))"},
)
MINIMUM = elementwise(
    "minimum",
    "x y",
    "minimum(x, y)",
    {"x": "where(x > y, 0, where(x == y, grad / 2, grad))", "y": "where(x < y, 0, where(x == y, grad / 2, grad))"},
)
WHERE = elementwise(
    "where",
    "condition x y",
    "where(condition, x, y)",
    {"x": "where(condition, grad, 0)", "y": "where(condition, 0, grad)"},
    exempt="condition",
)


def isnan(input: Tensor) -> Tensor:
    return apply(ISNAN, input)


def isinf(input: Tensor) -> Tensor:
    return apply(ISINF, input)


def relu(input: Tensor) -> Tensor:
    return apply(RELU, input)


def eq(input: Tensor, other: Tensor | float) -> Tensor:
    return apply(EQ, input, other)


def ne(input: Tensor, other: Tensor | float) -> Tensor:
    return apply(NE, input, other)


def lt(input: Tensor, other: Tensor | float) -> Tensor:
    return apply(LT, input, other)


def le(input: Tensor, other: Tensor | float) -> Tensor:
    return apply(LE, input, other)


def gt(input: Tensor, other: Tensor | float) -> Tensor:
    return apply(GT, input, other)


def ge(input: Tensor, other: Tensor | float) -> Tensor:
    return apply(GE, input, other)


def maximum(input: Tensor, other: Tensor) -> Tensor:
    return apply(MAXIMUM, input, other)


def minimum(input: Tensor, other: Tensor) -> Tensor:
    return apply(MINIMUM, input, other)


def where(condition: Tensor, input: Tensor | float, other: Tensor | float) -> Tensor:
    return apply(WHERE, condition, input, other)


class ComparisonMethods:
    __slots__ = ()
    isnan = isnan
    isinf = isinf
    relu = relu
    eq = eq
    ne = ne
    lt = lt
    le = le
    gt = gt
    ge = ge
    maximum = maximum
    minimum = minimum
    __eq__ = eq
    __ne__ = ne
    __lt__ = lt
    __le__ = le
    __gt__ = gt
    __ge__ = ge

    def __and__(self, other: Tensor | bool) -> Tensor:
        return apply(AND, self, other)

    def __or__(self, other: Tensor | bool) -> Tensor:
        return apply(OR, self, other)
