"""The CPU: NumPy for small tensors, so that a lesson never waits for a compiler, and tuned kernels for large ones."""

import numpy as np

from ..backend import Backend
from ..devices import device
from ..namespace import Namespace
from ..pool import host_pool


def make_backend(index: int) -> Backend:
    where = device("cpu", index or None)
    return Backend(where, Namespace(np, where, host_pool.empty))
