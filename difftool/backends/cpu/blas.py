"""Keeping NumPy's BLAS to one thread during a small product.

After a threaded call, BLAS's own threads spin for a tenth of a second, on the cores that our next kernels need.
"""

import os
import threading
from functools import cache
from typing import Any

import numpy as np

from ..namespace import Array

_lock = threading.Lock()


@cache
def _libraries() -> list[Any]:
    from threadpoolctl import ThreadpoolController

    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


def matmul_on_one_thread(a: Array, b: Array, out: Array) -> Array:
    with _lock:  # The setting is the whole process's.
        threaded = [(library, count) for library in _libraries() if (count := library.get_num_threads()) > 1]
        try:
            for library, _ in threaded:
                library.set_num_threads(1)
            return np.matmul(a, b, out)
        finally:
            for library, count in threaded:
                library.set_num_threads(count)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)
