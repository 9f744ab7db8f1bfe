"""Choosing a GPU without naming its kind. The only kind is CUDA."""

from . import _lacking
from .backends.devices import device
from .cuda import device_count, is_available

__all__ = ["current_accelerator", "device_count", "is_available"]
__dir__ = __all__.copy
__getattr__ = _lacking.module_getattr(__name__)


def current_accelerator() -> device | None:
    """The kind of device, or None if there is none to use."""
    return device("cuda") if is_available() else None
