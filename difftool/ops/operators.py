"""Python's operators on tensors. The in-place ones are in `in_place`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ..core.dispatch import apply
from ..core.tensor import TensorBase
from . import arithmetic, comparison, products

if TYPE_CHECKING:
    from .tensor import Tensor

_OPERANDS = (TensorBase, float, int, np.ndarray, np.generic)


# Giving NotImplemented lets the other object have its turn, and makes `tensor == None` False.
def _operator(function: Callable[[Any, Any], Tensor]) -> Callable[[Any, Any], Tensor]:
    def method(self: Tensor, other: Any) -> Any:
        return function(self, other) if isinstance(other, _OPERANDS) else NotImplemented

    return method


def _reflected(function: Callable[[Any, Any], Tensor]) -> Callable[[Any, Any], Tensor]:
    def method(self: Tensor, other: Any) -> Any:
        return function(other, self) if isinstance(other, _OPERANDS) else NotImplemented

    return method


def _positive(input: Tensor) -> Tensor:
    return input


class OperatorMethods:
    __slots__ = ()
    __pos__ = _positive
    __neg__ = arithmetic.neg
    __abs__ = arithmetic.abs
    __invert__ = comparison.bitwise_not

    __add__ = _operator(partial(apply, arithmetic.ADD))
    __radd__ = _reflected(partial(apply, arithmetic.ADD))
    __sub__ = _operator(arithmetic.sub)
    __rsub__ = _reflected(arithmetic.sub)
    __mul__ = _operator(partial(apply, arithmetic.MUL))
    __rmul__ = _reflected(partial(apply, arithmetic.MUL))
    __truediv__ = _operator(partial(apply, arithmetic.DIV))
    __rtruediv__ = _reflected(partial(apply, arithmetic.DIV))
    __floordiv__ = _operator(arithmetic.floor_divide)
    __rfloordiv__ = _reflected(arithmetic.floor_divide)
    __mod__ = _operator(arithmetic.remainder)
    __rmod__ = _reflected(arithmetic.remainder)
    __pow__ = _operator(arithmetic.pow)
    __rpow__ = _reflected(arithmetic.pow)
    __matmul__ = _operator(products.matmul)
    __rmatmul__ = _reflected(products.matmul)
    __and__ = _operator(partial(comparison.bitwise, comparison.BITWISE_AND))
    __rand__ = _reflected(partial(comparison.bitwise, comparison.BITWISE_AND))
    __or__ = _operator(partial(comparison.bitwise, comparison.BITWISE_OR))
    __ror__ = _reflected(partial(comparison.bitwise, comparison.BITWISE_OR))
    __xor__ = _operator(partial(comparison.bitwise, comparison.BITWISE_XOR))
    __rxor__ = _reflected(partial(comparison.bitwise, comparison.BITWISE_XOR))
    __lshift__ = _operator(partial(comparison.bitwise, comparison.LEFT_SHIFT))
    __rlshift__ = _reflected(partial(comparison.bitwise, comparison.LEFT_SHIFT))
    __rshift__ = _operator(partial(comparison.bitwise, comparison.RIGHT_SHIFT))
    __rrshift__ = _reflected(partial(comparison.bitwise, comparison.RIGHT_SHIFT))

    __eq__ = _operator(comparison.eq)  # type: ignore[assignment]
    __ne__ = _operator(comparison.ne)  # type: ignore[assignment]
    __lt__ = _operator(comparison.lt)
    __le__ = _operator(comparison.le)
    __gt__ = _operator(comparison.gt)
    __ge__ = _operator(comparison.ge)
