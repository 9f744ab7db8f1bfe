"""Names of devices, and the backend that serves each."""

from __future__ import annotations

import importlib
import re
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    from .backend import Backend

DeviceLike: TypeAlias = "device | str | int"


class device:
    """Where a tensor lives: "cpu", "cuda", or either with a number. A missing number means 0.

    >>> device("cpu") == device("cpu:0"), device("cpu") == device("cpu", 1)
    (True, False)
    """

    __slots__ = ("index", "type")
    type: str
    index: int | None

    def __init__(self, type: DeviceLike, index: int | None = None) -> None:
        name = f"cuda:{type}" if isinstance(type, int) else str(type)
        name += "" if index is None else f":{index}"
        match = re.fullmatch(r"(cpu|cuda)(?::([0-9]+))?", name)
        if not match:
            raise RuntimeError(f"device: {name!r} is not a device. Use 'cpu', 'cpu:N', 'cuda' or 'cuda:N'.")
        self.type = match[1]
        self.index = None if match[2] is None else int(match[2])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, device) and (self.type, self.index or 0) == (other.type, other.index or 0)

    def __hash__(self) -> int:
        return hash((self.type, self.index or 0))

    def __str__(self) -> str:
        return self.type if self.index is None else f"{self.type}:{self.index}"

    def __repr__(self) -> str:
        return f"device(type={self.type!r}{'' if self.index is None else f', index={self.index}'})"

    def __reduce__(self) -> tuple[Any, ...]:
        return device, (str(self),)


backends: dict[device, Backend] = {}
"""The backend of each device that has been used."""

_default = device("cpu")


def backend_for(where: DeviceLike | None = None) -> Backend:
    """The one backend of a device, made on first use. None is the default device."""
    key = _default if where is None else where if isinstance(where, device) else device(where)
    backend = backends.get(key)
    if backend is None:
        package = importlib.import_module(f"{__package__}.{key.type}")
        backend = backends.setdefault(key, package.make_backend(key.index or 0))
    return backend


def get_default_device() -> device:
    """Where new tensors go."""
    return _default


def set_default_device(device: DeviceLike | None) -> None:
    """Choose where new tensors go. None is the CPU."""
    global _default
    _default = backend_for("cpu" if device is None else device).device
