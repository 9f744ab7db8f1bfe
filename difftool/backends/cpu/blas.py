"""The threads of NumPy's BLAS.

After a threaded call they go on spinning, on the cores that our next kernels need. So a product that is too small for
a kernel, but large enough for BLAS to share out, is held to one thread.
"""

import os
import threading
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from ..namespace import Array

_lock = threading.RLock()  # The number of threads is the whole process's.


@cache
def _controls() -> list[tuple[Callable[[], int], Callable[[int], Any]]]:
    """For each BLAS, the functions that get and set its number of threads."""
    from threadpoolctl import ThreadpoolController

    return [_functions(library) for library in ThreadpoolController().select(user_api="blas").lib_controllers]


def _functions(library: Any) -> tuple[Callable[[], int], Callable[[int], Any]]:
    # For OpenBLAS, threadpoolctl heeds only the first Python thread that asks. Results must be the same on any thread.
    if library.internal_api == "openblas" and library.threading_layer == "pthreads":
        for prefix, suffix in [("scipy_", "64_"), ("scipy_", ""), ("", "64_"), ("", "")]:
            get, set = (f"{prefix}openblas_{verb}_num_threads{suffix}" for verb in ("get", "set"))
            if hasattr(library.dynlib, set):
                return library.dynlib[get], library.dynlib[set]
    return library.get_num_threads, library.set_num_threads


def set_blas_threads(count: int) -> None:
    with _lock:
        _controls.cache_clear()  # SciPy may have loaded its own since.
        for _, set in _controls():
            set(count)


def matmul_on_one_thread(a: Array, b: Array, out: Array) -> Array:
    with _lock:
        threaded = [(set, count) for get, set in _controls() if (count := get() or 1) > 1]
        if threaded:
            try:
                for set, _ in threaded:
                    set(1)
                return np.matmul(a, b, out)
            finally:
                for set, count in threaded:
                    set(count)
    return np.matmul(a, b, out)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)
