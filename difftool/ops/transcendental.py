"""Exponentials, logarithms and trigonometry."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..core.dispatch import apply
from ..core.op import elementwise

if TYPE_CHECKING:
    from .tensor import Tensor

__all__ = [
    "acos",
    "asin",
    "atan",
    "atan2",
    "cos",
    "cosh",
    "erf",
    "exp",
    "expm1",
    "log",
    "log1p",
    "log2",
    "log10",
    "sigmoid",
    "sin",
    "sinh",
    "sqrt",
    "tan",
    "tanh",
]

EXP = elementwise("exp", "x", "exp(x)", {"x": "grad * out"}, promotion="float")
EXPM1 = elementwise("expm1", "x", "expm1(x)", {"x": "grad * (out + 1)"}, promotion="float")
LOG = elementwise("log", "x", "log(x)", {"x": "grad / x"}, promotion="float")
LOG1P = elementwise("log1p", "x", "log1p(x)", {"x": "grad / (x + 1)"}, promotion="float")
LOG2 = elementwise("log2", "x", "log2(x)", {"x": "grad / (x * 0.6931471805599453)"}, promotion="float")
LOG10 = elementwise("log10", "x", "log10(x)", {"x": "grad / (x * 2.302585092994046)"}, promotion="float")
SQRT = elementwise("sqrt", "x", "sqrt(x)", {"x": "grad / (2 * out)"}, promotion="float")
ERF = elementwise("erf", "x", "erf(x)", {"x": "grad * 1.1283791670955126 * exp(-x * x)"}, promotion="float")
SIGMOID = elementwise("sigmoid", "x", "sigmoid(x)", {"x": "grad * (1 - out) * out"}, promotion="float")
SIN = elementwise("sin", "x", "sin(x)", {"x": "grad * cos(x)"}, promotion="float")
COS = elementwise("cos", "x", "cos(x)", {"x": "-grad * sin(x)"}, promotion="float")
TAN = elementwise("tan", "x", "tan(x)", {"x": "grad * (1 + out * out)"}, promotion="float")
ASIN = elementwise("asin", "x", "asin(x)", {"x": "grad / sqrt(1 - x * x)"}, promotion="float")
ACOS = elementwise("acos", "x", "acos(x)", {"x": "-grad / sqrt(1 - x * x)"}, promotion="float")
ATAN = elementwise("atan", "x", "atan(x)", {"x": "grad / (1 + x * x)"}, promotion="float")
SINH = elementwise("sinh", "x", "sinh(x)", {"x": "grad * cosh(x)"}, promotion="float")
COSH = elementwise("cosh", "x", "cosh(x)", {"x": "grad * sinh(x)"}, promotion="float")
TANH = elementwise("tanh", "x", "tanh(x)", {"x": "grad * (1 - out * out)"}, promotion="float")
ATAN2 = elementwise(
    "atan2",
    "y x",
    "atan2(y, x)",
    {"y": "grad * x / (x * x + y * y)", "x": "-grad * y / (x * x + y * y)"},
    promotion="float",
)


def exp(input: Tensor) -> Tensor:
    return apply(EXP, input)


def expm1(input: Tensor) -> Tensor:
    return apply(EXPM1, input)


def log(input: Tensor) -> Tensor:
    return apply(LOG, input)


def log1p(input: Tensor) -> Tensor:
    return apply(LOG1P, input)


def log2(input: Tensor) -> Tensor:
    return apply(LOG2, input)


def log10(input: Tensor) -> Tensor:
    return apply(LOG10, input)


def sqrt(input: Tensor) -> Tensor:
    return apply(SQRT, input)


def erf(input: Tensor) -> Tensor:
    return apply(ERF, input)


def sigmoid(input: Tensor) -> Tensor:
    return apply(SIGMOID, input)


def sin(input: Tensor) -> Tensor:
    return apply(SIN, input)


def cos(input: Tensor) -> Tensor:
    return apply(COS, input)


def tan(input: Tensor) -> Tensor:
    return apply(TAN, input)


def asin(input: Tensor) -> Tensor:
    return apply(ASIN, input)


def acos(input: Tensor) -> Tensor:
    return apply(ACOS, input)


def atan(input: Tensor) -> Tensor:
    return apply(ATAN, input)


def sinh(input: Tensor) -> Tensor:
    return apply(SINH, input)


def cosh(input: Tensor) -> Tensor:
    return apply(COSH, input)


def tanh(input: Tensor) -> Tensor:
    return apply(TANH, input)


def atan2(input: Tensor, other: Tensor) -> Tensor:
    return apply(ATAN2, input, other)


class TranscendentalMethods:
    __slots__ = ()
    exp = exp
    expm1 = expm1
    log = log
    log1p = log1p
    log2 = log2
    log10 = log10
    sqrt = sqrt
    erf = erf
    sigmoid = sigmoid
    sin = sin
    cos = cos
    tan = tan
    asin = asin
    acos = acos
    atan = atan
    sinh = sinh
    cosh = cosh
    tanh = tanh
    atan2 = atan2
