"""Arithmetic and rounding."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..core.dispatch import apply
from ..core.op import elementwise

if TYPE_CHECKING:
    from .tensor import Tensor

__all__ = ["abs", "add", "ceil", "div", "floor", "mul", "neg", "pow", "round", "sign", "square", "sub", "trunc"]

NEG = elementwise("neg", "x", "-x", {"x": "-grad"})
ABS = elementwise("abs", "x", "abs(x)", {"x": "grad * sign(x)"})
SQUARE = elementwise("square", "x", "x * x", {"x": "grad * 2 * x"})
SIGN = elementwise("sign", "x", "sign(x)", {"x": "where(grad == grad, 0, 0)"})
FLOOR = elementwise("floor", "x", "floor(x)", {"x": "where(grad == grad, 0, 0)"})
CEIL = elementwise("ceil", "x", "ceil(x)", {"x": "where(grad == grad, 0, 0)"})
ROUND = elementwise("round", "x", "round(x)", {"x": "where(grad == grad, 0, 0)"})
TRUNC = elementwise("trunc", "x", "trunc(x)", {"x": "where(grad == grad, 0, 0)"})
ADD = elementwise("add", "x y", "x + y", {"x": "grad", "y": "grad"})
SUB = elementwise("sub", "x y", "x - y", {"x": "grad", "y": "-grad"})
MUL = elementwise("mul", "x y", "x * y", {"x": "grad * y", "y": "grad * x"})
DIV = elementwise("div", "x y", "x / y", {"x": "grad / y", "y": "-grad * (x / y / y)"}, promotion="float")
POW = elementwise(
    "pow",
    "x y",
    "x ** y",
    {"x": "where(y == 0, 0, grad * y * x ** (y - 1))", "y": "where((x == 0) & (y >= 0), 0, grad * out * log(x))"},
)


def neg(input: Tensor) -> Tensor:
    return apply(NEG, input)


def abs(input: Tensor) -> Tensor:
    return apply(ABS, input)


def square(input: Tensor) -> Tensor:
    return apply(SQUARE, input)


def sign(input: Tensor) -> Tensor:
    return apply(SIGN, input)


def floor(input: Tensor) -> Tensor:
    return apply(FLOOR, input)


def ceil(input: Tensor) -> Tensor:
    return apply(CEIL, input)


def round(input: Tensor) -> Tensor:
    return apply(ROUND, input)


def trunc(input: Tensor) -> Tensor:
    return apply(TRUNC, input)


def add(input: Tensor | float, other: Tensor | float) -> Tensor:
    return apply(ADD, input, other)


def sub(input: Tensor | float, other: Tensor | float) -> Tensor:
    return apply(SUB, input, other)


def mul(input: Tensor | float, other: Tensor | float) -> Tensor:
    return apply(MUL, input, other)


def div(input: Tensor | float, other: Tensor | float) -> Tensor:
    return apply(DIV, input, other)


def pow(input: Tensor | float, other: Tensor | float) -> Tensor:
    return apply(POW, input, other)


class ArithmeticMethods:
    __slots__ = ()
    neg = neg
    abs = abs
    square = square
    sign = sign
    floor = floor
    ceil = ceil
    round = round
    trunc = trunc
    add = add
    sub = sub
    mul = mul
    div = div
    pow = pow
    __neg__ = neg
    __abs__ = abs

    def __add__(self, other: Tensor | float) -> Tensor:
        return apply(ADD, self, other)

    def __radd__(self, other: Tensor | float) -> Tensor:
        return apply(ADD, other, self)

    def __sub__(self, other: Tensor | float) -> Tensor:
        return apply(SUB, self, other)

    def __rsub__(self, other: Tensor | float) -> Tensor:
        return apply(SUB, other, self)

    def __mul__(self, other: Tensor | float) -> Tensor:
        return apply(MUL, self, other)

    def __rmul__(self, other: Tensor | float) -> Tensor:
        return apply(MUL, other, self)

    def __truediv__(self, other: Tensor | float) -> Tensor:
        return apply(DIV, self, other)

    def __rtruediv__(self, other: Tensor | float) -> Tensor:
        return apply(DIV, other, self)

    def __pow__(self, other: Tensor | float) -> Tensor:
        return apply(POW, self, other)

    def __rpow__(self, other: Tensor | float) -> Tensor:
        return apply(POW, other, self)
