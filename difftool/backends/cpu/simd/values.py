"""Numbers and vectors whose arithmetic is written down instead of being done."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterable
from typing import Any, Self, TypeAlias

import numpy as np

from .program import BITS, INDEX, Type, Unsupported, declare, emit, program, statement

Operand: TypeAlias = "Value | float"


def _operator(on_floats: str, on_integers: str, *, swapped: bool = False) -> Callable[[Value, Operand], Value]:
    def method(self: Value, other: Operand) -> Value:
        a, b = unify(other, self) if swapped else unify(self, other)
        instruction = on_floats if a.type.is_float else on_integers
        # On masks, only logic means here what it means in NumPy.
        if not instruction or (a.type.element == "i1" and instruction.split()[-1] not in _LOGIC):
            raise Unsupported(f"{on_floats or on_integers} on {a.type}")
        return Value(a.type.of("i1") if "cmp" in instruction else a.type, emit(f"{instruction} {a}, {b.name}"))

    return method


_LOGIC = ("and", "or", "xor", "eq", "ne")


class Value:
    """A scalar or a vector. Arithmetic is IEEE's, never reordered or fused; `//` and `%` are for indices from 0 up."""

    def __init__(self, type: Type, name: str) -> None:
        self.type = type
        self._name = name

    @property
    def name(self) -> str:
        return self._name

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    def __bool__(self) -> bool:
        raise TypeError("this value is known only at run time: use `when` or `where`, not `if`")

    __add__, __radd__ = _operator("fadd", "add"), _operator("fadd", "add", swapped=True)
    __sub__, __rsub__ = _operator("fsub", "sub"), _operator("fsub", "sub", swapped=True)
    __mul__, __rmul__ = _operator("fmul", "mul"), _operator("fmul", "mul", swapped=True)
    __truediv__, __rtruediv__ = _operator("fdiv", ""), _operator("fdiv", "", swapped=True)
    __floordiv__, __rfloordiv__ = _operator("", "udiv"), _operator("", "udiv", swapped=True)
    __mod__ = _operator("", "urem")
    __lshift__, __rshift__ = _operator("", "shl"), _operator("", "ashr")
    __and__ = __rand__ = _operator("", "and")
    __or__ = __ror__ = _operator("", "or")
    __xor__ = __rxor__ = _operator("", "xor")
    __lt__, __le__ = _operator("fcmp olt", "icmp slt"), _operator("fcmp ole", "icmp sle")
    __gt__, __ge__ = _operator("fcmp ogt", "icmp sgt"), _operator("fcmp oge", "icmp sge")
    __eq__, __ne__ = _operator("fcmp oeq", "icmp eq"), _operator("fcmp une", "icmp ne")  # type: ignore[assignment]

    def __neg__(self) -> Value:
        return Value(self.type, emit(f"fneg {self}")) if self.type.is_float else 0 - self

    def __invert__(self) -> Value:
        return self ^ (True if self.type.element == "i1" else -1)

    def __abs__(self) -> Value:
        return intrinsic("fabs", self)

    def to(self, element: str) -> Value:
        """The same numbers in another type."""
        old, new = self.type, self.type.of(element)
        if old == new:
            return self
        if element == "i1":
            return self != 0
        wider = BITS[element] > BITS[old.element]
        if old.is_float:
            how = ("fpext" if wider else "fptrunc") if new.is_float else "fptosi"
        elif old.element == "i1":
            how = "uitofp" if new.is_float else "zext"
        else:
            how = "sitofp" if new.is_float else "sext" if wider else "trunc"
        return Value(new, emit(f"{how} {self} to {new}"))

    def bits_as(self, element: str) -> Value:
        return Value(self.type.of(element), emit(f"bitcast {self} to {self.type.of(element)}"))

    def spread(self, lanes: int) -> Value:
        """A scalar in every lane."""
        if self.type.lanes == lanes:
            return self
        return Value(Type(self.type.element, lanes), "poison").with_lane(0, self).shuffled([0] * lanes)

    def lane(self, index: int) -> Value:
        return Value(Type(self.type.element), emit(f"extractelement {self}, i32 {index}"))

    def with_lane(self, index: int, scalar: Value) -> Value:
        return Value(self.type, emit(f"insertelement {self}, {scalar}, i32 {index}"))

    def shuffled(self, order: Iterable[int], more: Value | None = None) -> Value:
        """The lanes named by `order`. Those of `more` are numbered after this vector's own."""
        picks = [f"i32 {index}" for index in order]
        second = f"{self.type} poison" if more is None else more
        instruction = f"shufflevector {self}, {second}, <{len(picks)} x i32> <{', '.join(picks)}>"
        return Value(Type(self.type.element, len(picks)), emit(instruction))

    def any(self) -> Value:
        """Whether any lane of a mask is set."""
        if not self.type.lanes:
            return self
        packed = emit(f"bitcast {self} to i{self.type.lanes}")
        return Value(Type("i1"), emit(f"icmp ne i{self.type.lanes} {packed}, 0"))


class Variable(Value):
    """A value that a run-time loop or branch may change, with `set` or `+=`. It lives in a register."""

    def __init__(self, first: Operand) -> None:
        (first,) = unify(first)
        super().__init__(first.type, "%" + program().new_name())
        program().slots.append(f"{self._name} = alloca {self.type}")
        self.set(first)

    @property
    def name(self) -> str:
        return emit(f"load {self.type}, ptr {self._name}")

    def get(self) -> Value:
        """What it holds at this point, whatever is set later."""
        return Value(self.type, self.name)

    def set(self, value: Operand) -> None:
        statement(f"store {convert(value, self.type)}, ptr {self._name}")

    def __iadd__(self, value: Operand) -> Self:
        self.set(self + value)
        return self


def convert(operand: Operand, type: Type) -> Value:
    if isinstance(operand, Value):
        return operand.to(type.element).spread(type.lanes)
    if type.is_float:
        with np.errstate(over="ignore"):
            rounded = float(np.float32(operand) if type.element == "float" else operand)
        text = "0x" + struct.pack(">d", rounded).hex()
    else:
        text = str(bool(operand)).lower() if type.element == "i1" else str(int(operand))
    return Value(type, f"splat ({type.element} {text})" if type.lanes else text)


def unify(*operands: Operand) -> list[Value]:
    """The operands in one type. As in NumPy, vectors decide before scalars, and scalars before Python's numbers."""
    types = [operand.type for operand in operands if isinstance(operand, Value)]
    lanes = max((each.lanes for each in types), default=0)
    deciding = [each for each in types if each.lanes == lanes]
    numbers = {type(operand) for operand in operands if not isinstance(operand, Value)}
    if floats := [each.element for each in deciding if each.is_float]:
        element = max(floats, key=BITS.__getitem__)
    elif float in numbers or any(each.is_float for each in types):
        element = program().real if lanes else "double"
    else:
        element = max((each.element for each in deciding), key=BITS.__getitem__, default="i1")
        if element == "i1" and (int in numbers or any(each.element != "i1" for each in types)):
            element = INDEX.element
    return [convert(operand, Type(element, lanes)) for operand in operands]


def intrinsic(name: str, *operands: Operand) -> Value:
    """One of LLVM's functions on floats of one type."""
    values = unify(*operands)
    type = values[0].type
    if not type.is_float:
        raise Unsupported(f"{name} on {type}")
    name = f"llvm.{name}.{type.suffix}"
    declare(name, type, *[type] * len(values))
    return Value(type, emit(f"call {type} @{name}({', '.join(map(str, values))})"))


def fma(a: Operand, b: Operand, c: Operand) -> Value:
    """a * b + c, in one instruction where the processor has it."""
    return intrinsic("fmuladd", a, b, c)


def where(condition: Any, chosen: Operand, otherwise: Operand) -> Value:
    mask = unify(condition)[0].to("i1")
    if mask.type.lanes:  # A mask that decides nothing else still makes the result a vector.
        _, a, b = unify(mask, chosen, otherwise)
    else:
        a, b = unify(chosen, otherwise)
    return Value(a.type, emit(f"select {mask}, {a}, {b}"))


def greater(a: Operand, b: Operand) -> Value:
    """The maximum in one instruction. If either is NaN it gives `b`."""
    a, b = unify(a, b)
    return where(a > b, a, b)


def lesser(a: Operand, b: Operand) -> Value:
    """The minimum in one instruction. If either is NaN it gives `b`."""
    a, b = unify(a, b)
    return where(a < b, a, b)


def real(operand: Operand) -> Value:
    """A scalar in the kernel's float type."""
    return convert(operand, Type(program().real))


def vector(operand: Operand, wide: int = 1) -> Value:
    """A scalar in every lane of `wide` registers of the kernel's float type."""
    return convert(operand, Type(program().real, wide * program().lanes))


def lane_numbers(lanes: int = 0) -> Value:
    """The vector 0, 1, 2, ..."""
    lanes = lanes or program().lanes
    return Value(Type("i32", lanes), f"<{', '.join(f'i32 {lane}' for lane in range(lanes))}>")
