"""Everything that a formula may call, on vectors.

The common functions are polynomials, good to a few units in the last place. The rest call the C library lane by lane.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from .control import when
from .program import Unsupported, declare, emit
from .values import Operand, Value, Variable, fma, greater, intrinsic, lesser, unify, where

# ln 2 in two parts. The first has so few bits that its product with any exponent is exact.
_LN2_HIGH = {"float": 355 / 512, "double": 2977044472 / 2**32}
_LN2_LOW = {"float": math.log(2) - 355 / 512, "double": -4.2009150726810846e-11}
_MANTISSA_BITS = {"float": 23, "double": 52}
_BIAS = {"float": 127, "double": 1023}
_INTEGER = {"float": "i32", "double": "i64"}

# Minimax fits of erf(x) / x - 1 in x², for x up to 1; and of log(erfc(x)) in x - 1, from 1 to 4.
_ERF_NEAR = [0.128379166, -0.376126258, 0.112835851, -0.0268538104, 0.00518832413, -0.000801015736, 7.85372471e-05]
_ERF_FAR = [-1.84960561, -2.63895855, -0.843226884, -0.0410261066, 0.00902618135, -0.00115047517]


def _is_single(x: Value) -> bool:
    return x.type.element == "float"


def _polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """Horner's rule. The constant term comes first."""
    result = fma(x, coefficients[-1], coefficients[-2])
    for coefficient in coefficients[-3::-1]:
        result = fma(result, x, coefficient)
    return result


def _library(name: str, *operands: Operand) -> Value:
    values = unify(*operands)
    type = values[0].type
    if type.lanes:
        result = Value(type, "poison")
        for lane in range(type.lanes):
            result = result.with_lane(lane, _library(name, *[value.lane(lane) for value in values]))
        return result
    name += "f" * _is_single(values[0])
    declare(name, type, *[type] * len(values))
    return Value(type, emit(f"call {type} @{name}({', '.join(map(str, values))})"))


def _patched(quick: Value, wrong: Value, name: str, *operands: Value) -> Value:
    """A quick result, with the C library's in the rare lanes where that is wrong."""
    result = Variable(quick)
    with when(wrong.any()):
        result.set(where(wrong, _library(name, *operands), quick))
    return result.get()


def _exp_parts(x: Value) -> tuple[Value, Value]:
    """The integer n and the small p with exp(x) = 2ⁿ (1 + p)."""
    kind = x.type.element
    # Adding this rounds to a whole number, and leaves that number in the low bits.
    rounder = unify(x, 1.5 * 2 ** _MANTISSA_BITS[kind])[1]
    shifted = fma(x, 1 / math.log(2), rounder)
    n = shifted - rounder
    r = fma(n, -_LN2_LOW[kind], fma(n, -_LN2_HIGH[kind], x))
    series = _polynomial(r, [1 / math.factorial(k) for k in range(2, 8 if _is_single(x) else 14)])
    return shifted.bits_as(_INTEGER[kind]) - rounder.bits_as(_INTEGER[kind]), fma(r * r, series, r)


def _two_to_the(n: Value, kind: str) -> Value:
    return ((n + _BIAS[kind]) << _MANTISSA_BITS[kind]).bits_as(kind)


def _exp_bounds(x: Value) -> tuple[float, float]:
    """Beyond these, exp is 0 or infinite."""
    return (-104.0, 89.0) if _is_single(x) else (-746.0, 710.0)


def exp(x: Value) -> Value:
    low, high = _exp_bounds(x)
    n, p = _exp_parts(greater(low, lesser(high, x)))
    # In two halves, because 2ⁿ itself may be too large or too small for a float.
    first, second = (_two_to_the(half, x.type.element) for half in (n >> 1, n - (n >> 1)))
    return fma(p, first, first) * second


def exp_of_negative(x: Value) -> Value:
    """exp, for x that is at most 0 or NaN."""
    n, p = _exp_parts(greater(_exp_bounds(x)[0], x))
    scale = _two_to_the(n + 64, x.type.element)  # Lifted out of the subnormal range, until the last step.
    return fma(p, scale, scale) * 2.0**-64


def _expm1_of_moderate(x: Value) -> Value:
    n, p = _exp_parts(x)
    scale = _two_to_the(n, x.type.element)
    return fma(p, scale, scale - 1)


def expm1(x: Value) -> Value:
    moderate = _expm1_of_moderate(greater(-40.0, lesser(40.0, x)))
    return intrinsic("copysign", _patched(moderate, x > 40, "expm1", x), x)


def tanh(x: Value) -> Value:
    e = _expm1_of_moderate(2 * lesser(20.0, abs(x)))
    return intrinsic("copysign", e / (e + 2), x)


def sigmoid(x: Value) -> Value:
    e = exp_of_negative(-abs(x))
    return where(x < 0, e, 1) / (1 + e)


def _log_parts(x: Value) -> tuple[Value, Value]:
    """n and log(m), with x = 2ⁿ m and m between √½ and √2, for positive and finite x."""
    kind = x.type.element
    integer, mantissa = _INTEGER[kind], _MANTISSA_BITS[kind]
    subnormal = x < 2.0 ** (1 - _BIAS[kind])
    bits = where(subnormal, x * 2.0**64, x).bits_as(integer)
    n = (bits - unify(x, math.sqrt(0.5))[1].bits_as(integer)) >> mantissa
    f = (bits - (n << mantissa)).bits_as(kind) - 1
    s = f / (2 + f)  # log(1 + f) = 2 atanh(s) = 2s + 2s³/3 + ..., and 2s = f - sf.
    series = s * s * _polynomial(s * s, [2 / (2 * k + 3) for k in range(4 if _is_single(x) else 10)])
    exponent = n.to("i32").to(kind)
    return where(subnormal, exponent - 64, exponent), fma(s, series - f, f)


def _with_log_edges(x: Value, result: Value) -> Value:
    return where((x > 0) & (x < math.inf), result, where(x == 0, -math.inf, where(x < 0, math.nan, x)))


def log(x: Value) -> Value:
    n, rest = _log_parts(x)
    return _with_log_edges(x, fma(n, _LN2_HIGH[x.type.element], fma(n, _LN2_LOW[x.type.element], rest)))


def log2(x: Value) -> Value:
    n, rest = _log_parts(x)
    return _with_log_edges(x, fma(rest, 1 / math.log(2), n))


def log1p(x: Value) -> Value:
    u = 1 + x
    rounded_away = where((u > 0) & (u < math.inf), (x - (u - 1)) / u, 0)
    return where(u == 1, x, log(u) + rounded_away)


def erf(x: Value) -> Value:
    if not _is_single(x):
        return _library("erf", x)
    a = lesser(4.0, abs(x))
    n, p = _exp_parts(_polynomial(a - 1, _ERF_FAR))
    scale = _two_to_the(n, "float")
    near, far = fma(a, _polynomial(a * a, _ERF_NEAR), a), 1 - fma(p, scale, scale)
    return intrinsic("copysign", where(a < 1, near, far), x)


def _sine(name: str, quarter_turns: int, x: Value) -> Value:
    if not _is_single(x):
        return _library(name, x)
    rounder = 1.5 * 2**23
    shifted = fma(x, 2 / math.pi, rounder)
    n, high = (shifted - rounder).to("double"), int(math.pi * 2**31) / 2**32
    r = fma(n, -6.077100506506192e-11, fma(n, -high, x.to("double"))).to("float")  # What is left of x after n π/2.
    sin = r * _polynomial(r * r, [(-1) ** k / math.factorial(2 * k + 1) for k in range(5)])
    cos = _polynomial(r * r, [(-1) ** k / math.factorial(2 * k) for k in range(6)])
    quadrant = shifted.bits_as("i32") + quarter_turns
    result = where(quadrant & 1, cos, sin)
    return _patched(where(quadrant & 2, -result, result), abs(x) > 1e5, name, x)


def _power(x: Value, y: Value) -> Value:
    if not _is_single(x):
        return _library("pow", x, y)
    quick = exp(y.to("double") * log(x.to("double"))).to("float")
    return _patched(quick, ~((x > 0) & (x < math.inf) & (abs(y) < math.inf)), "pow", x, y)


_SIMPLE_POWERS: dict[float, Callable[[Value], Operand]] = {
    0: lambda x: 1,
    1: lambda x: x,
    2: lambda x: x * x,
    3: lambda x: x * x * x,
    0.5: lambda x: intrinsic("sqrt", x),
    -1: lambda x: 1 / x,
}


def power(base: Operand, exponent: Operand) -> Value:
    x, y = _floats(base, exponent)
    if not isinstance(exponent, Value):
        return unify(x, _SIMPLE_POWERS[exponent](x))[1] if exponent in _SIMPLE_POWERS else _power(x, y)
    if exponent.type.lanes or not x.type.lanes:
        return _power(x, y)
    # One exponent for the whole array, so the processor predicts these branches.
    result, done = Variable(x), Variable(False)
    for simple, compute in _SIMPLE_POWERS.items():
        with when(exponent == simple):
            result.set(compute(x))
            done.set(True)
    with when(~done):
        result.set(_power(x, y))
    return result.get()


def _divide(a: Operand, b: Operand) -> tuple[Value, Value]:
    """Python's `divmod`, in which the remainder has the divisor's sign."""
    a, b = _floats(a, b)
    rest = _library("fmod", a, b)
    wrong_sign = (rest != 0) & ((b < 0) != (rest < 0))
    exact = (a - rest) / b - wrong_sign
    floor = intrinsic("floor", exact)
    quotient = where(exact == 0, intrinsic("copysign", 0.0, a / b), floor + (exact - floor > 0.5))
    remainder = where(rest == 0, intrinsic("copysign", 0.0, b), where(wrong_sign, rest + b, rest))
    return where(b == 0, a / b, quotient), remainder


def maximum(a: Value, b: Value) -> Value:
    return where(a != a, a, greater(a, b))


def minimum(a: Value, b: Value) -> Value:
    return where(a != a, a, lesser(a, b))


def _floats(*operands: Operand) -> list[Value]:
    values = unify(*[operand if isinstance(operand, Value) else float(operand) for operand in operands])
    if not values[0].type.is_float:
        raise Unsupported(f"a function of {values[0].type}")
    return values


def _on_floats(function: Callable[..., Value]) -> Callable[..., Value]:
    return lambda *operands: function(*_floats(*operands))


_ON_FLOATS: dict[str, Callable[..., Value]] = {
    **{each.__name__: each for each in (exp, expm1, log, log1p, log2, erf, sigmoid, tanh)},
    **{name: partial(_library, name) for name in ("log10", "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh")},
    **{name: partial(intrinsic, name) for name in ("sqrt", "floor", "ceil", "trunc")},
    "maximum": maximum,
    "minimum": minimum,
    "sin": partial(_sine, "sin", 0),
    "cos": partial(_sine, "cos", 1),
    "abs": abs,
    "round": partial(intrinsic, "rint"),
    "sign": lambda x: where(x > 0, 1, where(x < 0, -1, abs(x))),
    "isnan": lambda x: x != x,
    "isinf": lambda x: abs(x) == math.inf,
    "floor_divide": lambda a, b: _divide(a, b)[0],
    "remainder": lambda a, b: _divide(a, b)[1],
}

BY_NAME: dict[str, Any] = {name: _on_floats(function) for name, function in _ON_FLOATS.items()}
"""By NumPy's names, and with NumPy's meaning."""
BY_NAME.update(where=where, power=power)
