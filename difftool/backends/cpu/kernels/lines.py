"""The lines along one axis of a row-major array, so that one kernel serves the last axis and the others."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ...namespace import Shape
from ..simd import (
    Pointer,
    Strip,
    Task,
    Value,
    Variable,
    fold,
    greater,
    lanes,
    lesser,
    loop,
    real,
    strips,
    total,
    vector,
)
from ..simd.machine import vector_bytes

_READ_AHEAD = 1024  # Elements.


class Row:
    """One line whose elements are neighbours. What it reduces to is a scalar."""

    def __init__(self, index: Value, length: Value) -> None:
        self._index, self._length = index, length
        self.start = index * length

    def __iter__(self) -> Iterator[Strip]:
        return strips(self._length)

    def sums(self, terms: Callable[[Strip], Sequence[Value]], count: int = 1) -> list[Value]:
        return [real(each) for each in total(self._length, terms, count, taper=True)]

    def maximum(self, x: Pointer) -> Value:
        """It passes over NaN."""
        best = Variable(vector(-math.inf, 4))
        for strip in strips(self._length, wide=4):
            best.set(greater(strip.load(x, -math.inf), best))
        return fold(best, greater)

    def get(self, per_line: Pointer) -> Value:
        return per_line[self._index]

    def put(self, per_line: Pointer, value: Value) -> None:
        per_line[self._index] = value

    def read_ahead(self, x: Pointer, strip: Strip) -> None:
        """Keep memory busy with later lines while this one is computed on."""
        (x + (strip.at + _READ_AHEAD)).prefetch()


class Columns:
    """A vector's worth of lines that lie side by side. What they reduce to is a vector."""

    def __init__(self, index: Value, length: Value, width: Value) -> None:
        across = (width + lanes() - 1) // lanes()
        matrix, column = index // across, index % across * lanes()
        self._length, self._width, self._count = length, width, lesser(lanes(), width - column)
        self._own = Strip(matrix * width + column, lanes(), self._count)
        self.start = matrix * length * width + column

    def __iter__(self) -> Iterator[Strip]:
        return (Strip(row * self._width, lanes(), self._count) for row in loop(self._length))

    def sums(self, terms: Callable[[Strip], Sequence[Value]], count: int = 1) -> list[Value]:
        totals = [Variable(vector(0).to("double")) for _ in range(count)]
        for strip in self:
            for so_far, term in zip(totals, terms(strip), strict=True):
                so_far += term
        return [each.get().to(vector(0).type.element) for each in totals]

    def maximum(self, x: Pointer) -> Value:
        best = Variable(vector(-math.inf))
        for strip in self:
            best.set(greater(strip.load(x), best))
        return best.get()

    def get(self, per_line: Pointer) -> Value:
        return self._own.load(per_line)

    def put(self, per_line: Pointer, value: Value) -> None:
        self._own.store(per_line, value)

    def read_ahead(self, x: Pointer, strip: Strip) -> None:
        (x + (strip.at + 2 * lanes())).prefetch()


def lines(task: Task, length: Value, width: Value | None) -> Iterator[Row | Columns]:
    return (Row(item, length) if width is None else Columns(item, length, width) for item in task)


def cut_into_lines(shape: Shape, dim: int, itemsize: int) -> tuple[int, int, int, int | None]:
    """A kernel's first arguments: how many items, the elements in each, and `length` and `width` for `lines`."""
    outer, length, width = math.prod(shape[:dim]), shape[dim], math.prod(shape[dim:][1:])
    if width == 1:
        return outer, length, length, None
    size = vector_bytes() // itemsize
    return outer * -(-width // size), length * size, length, width


def reader(source: Any, start: Value) -> Callable[[Strip], Value]:
    """Loads from an array at `start`, or repeats a number."""
    if isinstance(source, Pointer):
        return lambda strip: strip.load(source + start)
    return lambda strip: real(source).spread(strip.lanes)
