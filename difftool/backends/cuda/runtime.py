"""Finding CuPy and the GPUs, and saying what to do when one of them is missing."""

import importlib
import warnings
from typing import Any

INSTALL = 'pip install "cupy-cuda13x[ctk]", or "cupy-cuda12x[ctk]" if nvidia-smi shows CUDA 12'
_WITHOUT = 'To run with or without a GPU, write device = "cuda" if difftool.cuda.is_available() else "cpu".'
_NO_DRIVER = 35  # cudaErrorInsufficientDriver


class Unavailable(RuntimeError):
    """There is no GPU to use. `reason` says why and what to do about it."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"CUDA is not available: {reason}\n{_WITHOUT}")
        self.reason = reason


class OutOfMemoryError(RuntimeError):
    """The GPU has no room for an array. The tensors that exist are unharmed."""


def load_cupy() -> Any:
    """CuPy, once it is known to have a GPU."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # It warns of a missing toolkit even to those who only ask for a GPU.
            cupy = importlib.import_module("cupy")
    except ImportError as error:
        if isinstance(error, ModuleNotFoundError) and error.name == "cupy":
            raise Unavailable(f"CuPy is not installed. Run {INSTALL}.") from None
        raise Unavailable(f"CuPy is installed but does not load. Uninstall it, then run {INSTALL}.") from error
    try:
        if cupy.cuda.runtime.getDeviceCount():
            return cupy
        said = "no devices"
    except RuntimeError as error:
        if getattr(error, "status", None) == _NO_DRIVER:
            raise Unavailable(
                "there is no NVIDIA driver, or it is too old for this CuPy. Check that nvidia-smi runs; if it shows "
                'CUDA 12, uninstall cupy-cuda13x and install "cupy-cuda12x[ctk]".'
            ) from None
        said = str(error)
    raise Unavailable(f"CUDA finds no GPU ({said}). Check nvidia-smi, and that CUDA_VISIBLE_DEVICES hides none.")


def device_count() -> int:
    try:
        return int(load_cupy().cuda.runtime.getDeviceCount())
    except Unavailable:
        return 0


def cupy_for(index: int) -> Any:
    """CuPy, once it is known to have the GPU of this number."""
    cupy = load_cupy()
    count = cupy.cuda.runtime.getDeviceCount()
    if index >= count:
        choice = "only one GPU: use 'cuda:0'" if count == 1 else f"{count} GPUs: use 'cuda:0' to 'cuda:{count - 1}'"
        raise RuntimeError(f"there is no device cuda:{index}. CUDA finds {choice}.")
    return cupy


def properties(index: int) -> dict[str, Any]:
    """What CUDA says of a GPU: `name`, `major`, `minor`, `totalGlobalMem` and more."""
    found = cupy_for(index).cuda.runtime.getDeviceProperties(index)
    return {**found, "name": found["name"].decode()}
