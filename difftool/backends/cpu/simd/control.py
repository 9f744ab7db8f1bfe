"""Run-time loops and branches, and the sums built on them."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from .pointers import Pointer
from .program import INDEX, program, statement
from .values import Operand, Value, Variable, convert, lane_numbers, lesser, unify, vector, where

_SUMMED_AT_ONCE = 4096
"""How many terms are added in single precision before their sum joins a total in double precision."""


@contextmanager
def when(condition: Value) -> Iterator[None]:
    """The block runs only if the condition holds."""
    inside, after = program().new_name(), program().new_name()
    statement(f"br {condition}, label %{inside}, label %{after}\n{inside}:")
    yield
    statement(f"br label %{after}\n{after}:")


@contextmanager
def repeat_while(condition: Callable[[], Value]) -> Iterator[None]:
    top = program().new_name()
    statement(f"br label %{top}\n{top}:")
    with when(condition()):
        yield
        statement(f"br label %{top}, !llvm.loop !0\n{program().new_name()}:")


def loop(first: Operand, stop: Operand | None = None, step: Operand = 1) -> Iterator[Value]:
    """`range` at run time, with a positive step. Python passes through the body once, and must not leave it early."""
    first, stop = (0, first) if stop is None else (first, stop)
    index = Variable(convert(first, INDEX))
    with repeat_while(lambda: index < stop):
        yield index.get()
        index += step


class Strip:
    """One vector's worth of a row, from position `at`. The last of a row may be partial, and has `count` and `mask`."""

    def __init__(self, at: Value, lanes: int, count: Value | None = None) -> None:
        self.at, self.lanes, self.count = at, lanes, count
        self.mask = None if count is None else lane_numbers(lanes) < count

    def load(self, row: Pointer, fill: float = 0) -> Value:
        return (row + self.at).load(self.lanes, self.mask, fill)

    def gather(self, row: Pointer, stride: Operand) -> Value:
        return (row + self.at * stride).gather(stride, self.lanes, self.count)

    def store(self, row: Pointer, value: Operand) -> None:
        (row + self.at).store(unify(value)[0].spread(self.lanes), self.mask)

    def store_ahead(self, row: Pointer, value: Value, room: Value) -> None:
        """Like `store`, but free to spoil up to `room` elements of `row`. Some processors are slow at masked stores."""
        if self.mask is None:
            return self.store(row, value)
        with when(self.at + self.lanes <= room):
            (row + self.at).store(value)
        with when(self.at + self.lanes > room):
            self.store(row, value)

    def only(self, value: Value, fill: float = 0) -> Value:
        """The value, with `fill` in the lanes past the row's end."""
        return value if self.mask is None else where(self.mask, value, fill)


def strips(first: Operand, stop: Operand | None = None, *, wide: int = 1, taper: bool = False) -> Iterator[Strip]:
    """A run-time loop along a row, `wide` registers at a time. Python sees the body once for each kind of strip.

    With `taper`, what is left over is done one register at a time.
    """
    first, stop = (0, first) if stop is None else (first, stop)
    lanes = wide * program().lanes
    end = convert(stop, INDEX)
    left_over = (end - first) & (lanes - 1)
    for at in loop(first, end - left_over, lanes):
        yield Strip(at, lanes)
    if taper:
        yield from strips(end - left_over, end)
    else:
        with when(left_over > 0):
            yield Strip(end - left_over, lanes, left_over)


def fold(value: Value, combine: Callable[[Value, Value], Value] = operator.add, lanes: int = 0) -> Value:
    """Combine the halves of a vector, again and again, down to a scalar or to so many lanes."""
    while (half := value.type.lanes // 2) >= max(lanes, 1):
        value = combine(value.shuffled(range(half)), value.shuffled(range(half, 2 * half)))
    return value if lanes else value.lane(0)


def total(
    length: Operand, terms: Callable[[Strip], Sequence[Value]], count: int = 1, *, wide: int = 2, taper: bool = False
) -> list[Value]:
    """The `count` sums, in double precision, of what `terms` gives for each of a row's `strips`."""
    totals = [Variable(0.0) for _ in range(count)]
    for first in loop(0, length, _SUMMED_AT_ONCE):
        sums = [(Variable(vector(0, wide)), Variable(vector(0))) for _ in totals]
        for strip in strips(first, lesser(first + _SUMMED_AT_ONCE, length), wide=wide, taper=taper):
            for pair, term in zip(sums, terms(strip), strict=True):
                so_far = pair[strip.lanes == program().lanes]
                so_far += strip.only(term)
        for whole, (most, rest) in zip(totals, sums):
            whole += fold(fold(most, lanes=rest.type.lanes) + rest)
    return [each.get() for each in totals]
