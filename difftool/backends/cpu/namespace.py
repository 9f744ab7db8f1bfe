"""NumPy, with threaded copies and with matrix products that go into pooled buffers."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..devices import device
from ..namespace import Array, Namespace, tiny_product
from ..pool import host_pool
from .backend import tuned
from .sizes import KERNEL_ELEMENTS, KERNEL_WORK, SMALL


class CpuNamespace(Namespace):
    def __init__(self, device: device) -> None:
        super().__init__(np, device, host_pool.empty)

    def assign(self, destination: Array, source: Any) -> None:
        if destination.size < KERNEL_WORK or not tuned().assign(destination, source):
            destination[...] = source

    def concatenate(self, arrays: Sequence[Array], axis: int = 0) -> Array:
        size = sum([array.size for array in arrays])
        if size < SMALL:
            return np.concatenate(arrays, axis)
        if size < max(KERNEL_WORK, KERNEL_ELEMENTS * len(arrays)):
            return super().concatenate(arrays, axis)
        return tuned().concatenate(self, arrays, axis)

    def matmul(self, a: Array, b: Array, out: Array | None = None) -> Array:
        if out is None and (product := tiny_product(a, b)) is not None:
            return product
        if a.size * b.size < SMALL or a.ndim < 2 or b.ndim < 2:
            return np.matmul(a, b, out)
        return tuned().matmul(a, b, out)
