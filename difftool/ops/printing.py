"""Tensors as text."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from .tensor import Tensor

__all__: list[str] = []


def describe(tensor: Tensor) -> str:
    body = np.array2string(tensor._backend.to_host(tensor._array), precision=4, separator=", ", prefix="tensor(")
    history = f", grad_fn={tensor.grad_fn}" if tensor.grad_fn else ", requires_grad=True" * tensor.requires_grad
    return f"tensor({body}{history})"


class PrintingMethods:
    __slots__ = ()
    __repr__ = describe
