"""How a launch's threads find their elements: the host's side of `Layout` and `Teams` in `source/prelude.cuh`."""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..namespace import Array, Shape

THREADS = 256
"""In a block. `Seat::combine` has room for this many."""

_WARP = 32
_MOST_BLOCKS = 1 << 16  # Beyond it, each thread takes several elements.
_USUAL_DIVISIONS = 3  # Up to four axes share one kernel, so a new shape seldom means a new compilation.


def grid_for(count: int) -> tuple[int]:
    """The blocks for a kernel that loops with `EACH_INDEX`."""
    return (min(-(-count // THREADS), _MOST_BLOCKS),)


def strides_in(array: Array, shape: Shape) -> Shape:
    """An array's strides, in elements, once it is broadcast to a shape."""
    own = [0 if size == 1 else stride // array.dtype.itemsize for size, stride in zip(array.shape, array.strides)]
    return (*[0] * (len(shape) - len(own)), *own)


def _by_value(numbers: Sequence[int]) -> Any:
    """CuPy passes a NumPy array of one element by value, whatever its dtype."""
    return np.array([(numbers,)], [("numbers", np.int64, (len(numbers),))])


class Layout(NamedTuple):
    argument: Any
    c_type: str
    elements: int


def layout(shape: Shape, strides: Sequence[Shape], axes: Sequence[int]) -> Layout:
    """A walk over some axes of several arrays, outermost first. Axes that follow on in all the arrays become one.

    >>> layout((2, 3, 4), [(12, 4, 1), (0, 0, 1)], (0, 1, 2)).argument["numbers"][0, :3]  # Count, divisions, a size.
    array([24,  1,  4])
    """
    merged: list[tuple[int, list[int]]] = []
    for axis in reversed(axes):
        size, steps = shape[axis], [each[axis] for each in strides]
        if merged and steps == [step * merged[-1][0] for step in merged[-1][1]]:
            merged[-1] = (merged[-1][0] * size, merged[-1][1])
        elif size != 1:
            merged.append((size, steps))
    unused = (1, [0] * len(strides))
    *inner, (_, outermost) = merged or [unused]
    count, divisions = math.prod(shape[axis] for axis in axes), len(inner)
    inner += [unused] * (_USUAL_DIVISIONS - divisions)
    numbers = [count, divisions, *(size for size, _ in inner), *(step for _, steps in inner for step in steps)]
    return Layout(_by_value(numbers + outermost), f"Layout<{len(strides)}, {len(inner)}>", count)


class Teams(NamedTuple):
    argument: Any
    size: int
    blocks: int
    threads: int


@functools.lru_cache(1024)
def teams(lines: int, length: int, across: bool) -> Teams:
    """Threads for lines of one length. `across` says that neighbours in memory belong to different lines."""
    size = min(_power_of_two(-(-length // 4)), THREADS)
    if across:
        size = min(size, THREADS // min(_power_of_two(lines), _WARP))
    threads = min(max(size * _power_of_two(lines), _WARP), THREADS)
    return Teams(_by_value([lines, size, across]), size, -(-lines * size // threads), threads)


def _power_of_two(least: int) -> int:
    return 1 << max(least - 1, 0).bit_length()
