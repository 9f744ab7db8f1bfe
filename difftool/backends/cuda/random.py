"""Random numbers made on the GPU."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ..namespace import Array, Shape
from .layouts import THREADS, grid_for

if TYPE_CHECKING:
    from .namespace import CudaNamespace


class DeviceSource:
    """The methods of NumPy's `Generator` that ops use.

    Each call takes one key from a stream on the host, so seeding, saving and replaying work as they do on the CPU.
    """

    def __init__(self, xp: CudaNamespace, keys: np.random.Generator) -> None:
        self._xp, self._keys = xp, keys

    def random(self, size: Shape, dtype: Any = np.float64, out: Array | None = None) -> Array:
        return self._floats("draw_uniform", size, np.dtype(dtype), out)

    def standard_normal(self, size: Shape, dtype: Any = np.float64, out: Array | None = None) -> Array:
        return self._floats("draw_normal", size, np.dtype(dtype), out)

    def integers(self, low: int, high: int, size: Shape, dtype: Any = np.int64) -> Array:
        np.random.default_rng(0).integers(low, high, dtype=dtype)  # For NumPy's errors.
        span, out = high - 1 - low, self._xp.empty(size, np.int64)
        mask = (1 << span.bit_length()) - 1
        self._draw("draw_integers", np.dtype("float32"), out, np.int64(low), np.uint64(span), np.uint64(mask))
        return out if out.dtype == dtype else self._xp.copy(out, dtype)

    def _floats(self, kernel: str, size: Shape, dtype: np.dtype[Any], out: Array | None) -> Array:
        out = self._xp.empty(size, dtype) if out is None else out
        if dtype.char not in "fd" or out.dtype != dtype or not out.flags.c_contiguous:
            raise TypeError(f"random numbers need a contiguous array of float32 or float64, not of {out.dtype}")
        self._draw(kernel, dtype, out)
        return out

    def _draw(self, kernel: str, dtype: np.dtype[Any], out: Array, *more: Any) -> None:
        if out.size:
            arguments = [np.uint64(self._keys.bit_generator.random_raw()), np.int64(out.size), out, *more]
            self._xp.launch("random.cu", dtype, kernel, grid_for(out.size), THREADS, arguments)
