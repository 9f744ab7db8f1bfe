"""One GPU: making it current, taking its memory, and launching kernels on it."""

import functools
import threading
from collections.abc import Callable, Sequence
from importlib import resources
from typing import Any

from ..pool import MIN_BYTES, switch
from .runtime import INSTALL, OutOfMemoryError, cupy_for


@functools.cache
def read_source(name: str) -> str:
    return (resources.files(__package__) / "source" / name).read_text(encoding="utf-8")


class DevicePool:
    """CuPy's memory pool on one GPU, with the figures that `difftool.memory` reports."""

    def __init__(self, cupy: Any, device: Any) -> None:
        self._pool, self._device = cupy.get_default_memory_pool(), device
        self.allocations = self.allocated_bytes = self.reuses = 0
        self.peak_bytes = 0  # `difftool.memory` resets this peak, and `difftool.cuda` the next.
        self.highest_bytes = 0

    def allocate(self, size: int) -> Any:
        """CuPy's allocator while the GPU is selected, so that its own temporaries count too."""
        pool, is_large = self._pool, size >= MIN_BYTES
        if is_large and not switch.reuse:
            pool.free_all_blocks()
        idle, before = pool.free_bytes(), pool.total_bytes()
        memory = pool.malloc(size)
        if is_large and idle >= size and pool.total_bytes() == before:
            self.reuses += 1
        elif is_large:
            self.allocations += 1
            self.allocated_bytes += size
        live = pool.used_bytes()
        self.peak_bytes, self.highest_bytes = max(self.peak_bytes, live), max(self.highest_bytes, live)
        return memory

    @property
    def live_bytes(self) -> int:
        with self._device:
            return int(self._pool.used_bytes())

    @property
    def pooled_bytes(self) -> int:
        with self._device:
            return int(self._pool.free_bytes())

    def empty_cache(self) -> None:
        with self._device:
            self._pool.free_all_blocks()


class _Selections(threading.local):
    def __init__(self) -> None:
        self.stack: list[tuple[Gpu, Any]] = []


_selections = _Selections()


class Gpu:
    """CuPy works on whichever GPU is current. Inside `with gpu:` that is this one; afterwards it is as it was."""

    def __init__(self, index: int) -> None:
        self.index = index
        self.cupy = cupy_for(index)
        self.device = self.cupy.cuda.Device(index)
        self.pool = DevicePool(self.cupy, self.device)
        self._kernels: dict[tuple[str, str], Any] = {}

    def __enter__(self) -> None:
        stack, allocating = _selections.stack, None
        if not stack or stack[-1][0] is not self:
            self.device.__enter__()
            allocating = self.cupy.cuda.using_allocator(self.pool.allocate)
            allocating.__enter__()
        stack.append((self, allocating))

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        _, allocating = _selections.stack.pop()
        if allocating is not None:
            allocating.__exit__(None, None, None)
            self.device.__exit__(None, None, None)
            # CuPy loads cuBLAS, NVRTC and the rest on first use.
            if error and (isinstance(error, ImportError) or kind.__name__ == "DynamicLibNotFoundError"):
                error.add_note(f"If one of CUDA's libraries is missing, run {INSTALL}.")
        if error is not None and isinstance(error, self.cupy.cuda.memory.OutOfMemoryError):
            raise OutOfMemoryError(
                f"CUDA out of memory on cuda:{self.index}. {error}\nUse a smaller batch, evaluate under "
                "difftool.no_grad(), or delete tensors that you no longer need: difftool.memory.stats() counts them."
            ) from None

    def bound(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """The function, run with this GPU selected."""

        def call(*args: Any, **options: Any) -> Any:
            with self:
                return function(*args, **options)

        return call

    def launch(self, source: str, name: str, grid: tuple[int, ...], threads: int, arguments: Sequence[Any]) -> None:
        """Queue a kernel, which NVRTC compiles on first use and CuPy then keeps on disk. The GPU must be selected.

        Nothing checks the arguments against the kernel's parameters, so numbers must be NumPy's, of the exact type.
        """
        kernel = self._kernels.get((source, name))
        if kernel is None:
            kernel = self._kernels[source, name] = self.cupy.RawKernel(read_source("prelude.cuh") + source, name)
        kernel(grid, (threads,), tuple(arguments))
