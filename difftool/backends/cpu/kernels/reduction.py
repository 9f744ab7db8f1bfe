"""Sums and means. The array is cut into pieces that depend only on its shape, whose sums are then added in order."""

import math
from typing import Any

import numpy as np

from ...namespace import Array, Namespace, Shape
from ...pool import host_pool
from ..simd import Pointer, Task, Unsupported, Value, kernel, lesser, loop, strips, total
from ..sizes import KERNEL_WORK
from .copying import are_floats
from .sweep import element_strides, memory_order, merged_axes, offsets

ALONG_PIECE = 32_768
_DOWN_PIECE, _ACROSS_PIECE = 64, 2048
_SHORTEST_ROW = 16


@kernel
def _sum_along(task: Task, x: Pointer, partials: Pointer, length: Value, sizes: Any, strides: Any) -> None:
    pieces = (length + ALONG_PIECE - 1) // ALONG_PIECE
    for item in task:
        first = item % pieces * ALONG_PIECE
        piece = x + (offsets(item // pieces, sizes, strides)[0] + first)
        count = lesser(ALONG_PIECE, length - first)
        (partials[item],) = total(count, lambda strip, piece=piece: [strip.load(piece)], wide=4)  # type: ignore[misc]


@kernel
def _sum_down(
    task: Task, x: Pointer, partials: Pointer, rows: Value, stride: Value, width: Value, sizes: Any, strides: Any
) -> None:
    across, pieces = (width + _ACROSS_PIECE - 1) // _ACROSS_PIECE, (rows + _DOWN_PIECE - 1) // _DOWN_PIECE
    for item in task:
        line, column = item // across, item % across * _ACROSS_PIECE
        first, columns = line % pieces * _DOWN_PIECE, lesser(_ACROSS_PIECE, width - column)
        corner = x + (offsets(line // pieces, sizes, strides)[0] + column)
        for strip in strips(columns):
            (task.scratch + strip.at).store(strip.load(corner + first * stride))
        for row in loop(first + 1, lesser(first + _DOWN_PIECE, rows)):
            for strip in strips(columns):
                so_far = task.scratch + strip.at
                so_far.store(so_far.load() + strip.load(corner + row * stride))
        for strip in strips(columns):
            strip.store(partials + (line * width + column), strip.load(task.scratch))


def summed(xp: Namespace, x: Array, dims: Shape, keepdim: bool, divisor: int = 1) -> Array | None:
    if x.size < KERNEL_WORK // 2 or not are_floats(x):
        return None
    kept = [1 if dim in dims else size for dim, size in enumerate(x.shape)]
    order = memory_order(x)
    if (remaining := [dim for dim in order if kept[dim] > 1]) != sorted(remaining):
        return None
    try:
        out_strides = [0 if dim in dims else math.prod(kept[dim + 1 :]) for dim in range(x.ndim)]
        *outer, (length, (step, is_kept)) = merged_axes(x.shape, [element_strides(x, x.shape), out_strides], order)
    except Unsupported:
        return None
    if step != 1 or length < _SHORTEST_ROW or (is_kept and (not outer or outer[-1][1][1])):
        return None
    rows, (stride, _) = outer.pop() if is_kept else (0, (0, 0))
    outer = [(1, [0, 0])] * (2 - len(outer)) + outer
    sizes, strides = tuple(size for size, _ in outer), tuple(each[0] for _, each in outer)
    if is_kept:
        partials = host_pool.empty((*sizes, -(-rows // _DOWN_PIECE), length), x.dtype)
        count = partials.size // length * -(-length // _ACROSS_PIECE)
        scratch = _ACROSS_PIECE * x.itemsize
        _sum_down(count, x.size // count, x, partials, rows, stride, length, sizes, strides, scratch=scratch)
    else:
        partials = host_pool.empty((*sizes, -(-length // ALONG_PIECE)), np.float64)
        _sum_along(partials.size, x.size // partials.size, x, partials, length, sizes, strides)

    axes = (*(axis for axis, (_, each) in enumerate(outer) if not each[1]), len(outer))
    left = tuple(size for axis, size in enumerate(partials.shape) if axis not in axes)
    totals = np.add.reduce(partials, axes, np.float64, host_pool.empty(left, np.float64))
    out = host_pool.empty(tuple(size for dim, size in enumerate(kept) if keepdim or dim not in dims), x.dtype)
    np.divide(totals, divisor, out=out.reshape(left))
    return out


def averaged(xp: Namespace, x: Array, dims: Shape, keepdim: bool) -> Array | None:
    return summed(xp, x, dims, keepdim, math.prod(x.shape[dim] for dim in dims))
