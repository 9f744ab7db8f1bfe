"""One pass over arrays that broadcast together, in any layout: the loop around every element-wise kernel."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from ...namespace import Array, Shape
from ..simd import Pointer, Task, Unsupported, Value, greater, kernel, lesser, loop, strips
from ..simd.launch import ELEMENTS, flatten

Compute = Callable[..., Sequence[Any]]
"""From a vector or a number for each input to one for each output. Equal functions share their machine code."""


def unravel(index: Value, sizes: Sequence[Value]) -> list[Value]:
    """The position along each axis of a row-major index."""
    positions = []
    for size in sizes[:0:-1]:
        positions.append(index % size)
        index = index // size
    return [index, *positions[::-1]][: len(sizes)]


@kernel
def _sweep(
    task: Task, sizes: Any, strides: Any, *arguments: Any, compute: Compute, steps: tuple[int | None, ...], inputs: int
) -> None:
    """Items are elements. `steps` has each argument's stride along the last axis, if that is 0 or 1."""
    width, axes = sizes[-1], len(sizes)
    for row in loop(task.start // width, (task.stop + width - 1) // width):
        positions = unravel(row, sizes[:-1])
        rows = [
            each + sum(at * stride for at, stride in zip(positions, strides[i * axes :]))
            if isinstance(each, Pointer)
            else each
            for i, each in enumerate(arguments)
        ]
        repeated = {i: each[0] for i, each in enumerate(rows[:inputs]) if isinstance(each, Pointer) and steps[i] == 0}
        first, stop = greater(task.start - row * width, 0), lesser(task.stop - row * width, width)
        # Two registers at a time give the processor independent work.
        for strip in strips(first, stop, wide=2, taper=axes > 1):
            values = rows[:inputs]
            for i, each in enumerate(values):
                if i in repeated:
                    values[i] = repeated[i].spread(strip.lanes)
                elif isinstance(each, Pointer):
                    values[i] = strip.load(each) if steps[i] == 1 else strip.gather(each, strides[(i + 1) * axes - 1])
            for out, result in zip(rows[inputs:], compute(*values), strict=True):
                strip.store(out, result)


def element_strides(array: Any, shape: Shape) -> list[int]:
    """The strides, in elements, with which an array or a number is stretched to `shape`."""
    if not isinstance(array, np.ndarray):
        return [0] * len(shape)
    if array.dtype not in ELEMENTS or any(stride % array.itemsize for stride in array.strides):
        raise Unsupported("such an array")
    own = [0 if size == 1 else stride // array.itemsize for size, stride in zip(array.shape, array.strides)]
    return [0] * (len(shape) - len(own)) + own


def merged_axes(shape: Shape, strides: Sequence[Sequence[int]], order: Sequence[int]) -> list[tuple[int, list[int]]]:
    """The axes in `order`, each with its size and every array's stride. Neighbours that can be walked as one, are."""
    axes: list[tuple[int, list[int]]] = []
    for axis in order:
        size, steps = shape[axis], [each[axis] for each in strides]
        if axes and axes[-1][1] == [step * size for step in steps]:
            axes[-1] = axes[-1][0] * size, steps
        elif size != 1:
            axes.append((size, steps))
    return axes or [(1, [1] * len(strides))]


def memory_order(array: Array) -> list[int]:
    """The axes, from the one with the longest stride to the one with the shortest."""
    return sorted(range(array.ndim), key=lambda axis: -abs(array.strides[axis]))


class Sweep:
    """A compiled pass, for arguments laid out like these. An output may be one of the inputs, but may overlap no other.

    Raises:
        Unsupported: If no kernel can do it.
    """

    def __init__(self, compute: Compute, inputs: Sequence[Any], outputs: Sequence[Array], cost: int) -> None:
        arguments, shape = [*inputs, *outputs], outputs[0].shape
        axes = merged_axes(shape, [element_strides(each, shape) for each in arguments], memory_order(outputs[0]))
        steps = tuple(step if step in (0, 1) else None for step in axes[-1][1])
        if any(step != 1 for step in steps[len(inputs) :]):
            raise Unsupported("outputs with gaps between their elements")
        sizes = tuple(size for size, _ in axes)
        strides = tuple(each[i] for i in range(len(arguments)) for _, each in axes)
        # Whole numbers are passed as floats, since Python's may have any size.
        kinds = [float if kind is int else kind for kind in flatten([sizes, strides, *arguments])[0]]
        self._compiled = _sweep.version(kinds, {"compute": compute, "steps": steps, "inputs": len(inputs)})
        self._geometry = [*sizes, *strides]
        self._arrays = [len(self._geometry) + i for i, each in enumerate(arguments) if isinstance(each, np.ndarray)]
        self._count, self._cost = outputs[0].size, cost

    def __call__(self, *arguments: Any) -> None:
        words: list[Any] = [*self._geometry, *arguments]
        for place in self._arrays:
            words[place] = id(words[place])
        self._compiled.run(self._count, self._cost, words)


def is_clear_of(destination: Array, others: Iterable[Any]) -> bool:
    """Whether each of `others` either is `destination` itself, or lies apart from it."""
    for other in others:
        if other is not destination and isinstance(other, np.ndarray) and np.may_share_memory(other, destination):
            return False
    return True


def batch_axes(batch: Shape, *matrices: Array) -> tuple[Shape, Shape]:
    """For stacks of matrices that stretch to `batch`: the sizes of some axes, and each stack's strides along them."""
    if not batch:
        return (1, 1), (0, 0) * len(matrices)
    strides = [element_strides(each, (*batch, *each.shape[-2:]))[:-2] for each in matrices]
    axes = merged_axes(batch, strides, range(len(batch)))
    axes = [(1, [0] * len(matrices))] * (2 - len(axes)) + axes  # At least two, so that one version serves nearly all.
    return tuple(size for size, _ in axes), tuple(each[i] for i in range(len(matrices)) for _, each in axes)


def offsets(index: Value, sizes: Sequence[Value], strides: Sequence[Value]) -> list[Any]:
    """Where a row-major index lies in each of several arrays, whose strides are given one array after another."""
    positions = unravel(index, sizes)
    starts = range(0, len(strides), len(sizes))
    return [sum(at * stride for at, stride in zip(positions, strides[first:])) for first in starts]
