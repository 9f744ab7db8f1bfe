"""How an array's elements lie in memory."""

import itertools
import math

from ..backends.namespace import Array, Shape


def can_view(array: Array, shape: Shape) -> bool:
    """Whether some strides give the array's elements this shape, with no copy.

    Axes can be split freely, but two merge only where a step along the outer is a whole run of the inner.
    """
    if array.flags.c_contiguous:
        return True
    boundaries = {math.prod(shape[:dim]) for dim in range(len(shape) + 1)}
    axes = [(size, stride) for size, stride in zip(array.shape, array.strides) if size != 1]
    before = 1
    for (size, stride), (inner_size, inner_stride) in itertools.pairwise(axes):
        before *= size
        if stride != inner_size * inner_stride and before not in boundaries:
            return False
    return True


def element_strides(array: Array) -> Shape:
    """The strides in elements. Where they mean nothing NumPy says 0, and PyTorch what a dense array would have."""
    strides, dense = [], 1
    for size, stride in zip(array.shape[::-1], array.strides[::-1]):
        strides.append(dense if not array.size or (size == 1 and not stride) else stride // array.itemsize)
        dense = strides[-1] * max(size, 1)
    return tuple(strides[::-1])


def owner_of(array: Array) -> Array:
    """The array whose memory this one is a window on, or itself."""
    while isinstance(array.base, type(array)):
        array = array.base
    return array


def address_of(array: Array) -> int:
    """Where the first element is."""
    interface = getattr(array, "__cuda_array_interface__", None) or array.__array_interface__
    return int(interface["data"][0])
