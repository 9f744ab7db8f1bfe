"""NVIDIA GPUs, through CuPy."""

from ..backend import Backend
from .runtime import cupy_for


def make_backend(index: int) -> Backend:
    cupy_for(index)
    raise NotImplementedError("difftool finds the GPU, but has no backend for it")
