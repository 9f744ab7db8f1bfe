"""Matrix products."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..backends.namespace import Shape
from ..core.dispatch import apply
from ..core.op import Op

if TYPE_CHECKING:
    from .tensor import Tensor

__all__ = ["matmul"]


def _as_matrix_product(grad: Tensor, a_shape: Shape, b_shape: Shape) -> Tensor:
    """Put back the axes that a vector operand made the product lose."""
    grad = grad.unsqueeze(-1) if len(b_shape) == 1 else grad
    return grad.unsqueeze(-2) if len(a_shape) == 1 else grad


def _left_gradient(grad: Tensor, b: Tensor, a_shape: Shape) -> Tensor:
    result = _as_matrix_product(grad, a_shape, b.shape) @ (b.unsqueeze(0) if b.ndim == 1 else b.mT)
    return result.reshape(*result.shape[:-2], result.shape[-1]) if len(a_shape) == 1 else result


def _right_gradient(grad: Tensor, a: Tensor, b_shape: Shape) -> Tensor:
    result = (a.unsqueeze(1) if a.ndim == 1 else a.mT) @ _as_matrix_product(grad, a.shape, b_shape)
    return result.reshape(result.shape[:-1]) if len(b_shape) == 1 else result


MATMUL = Op(
    "matmul",
    "a b",
    lambda xp, a, b: xp.matmul(a, b),
    vjp={"a": _left_gradient, "b": _right_gradient},
    jvp={"a": lambda tangent, b: tangent @ b, "b": lambda tangent, a: a @ tangent},
    promotion="same",
    shown={"out": "a @ b", "a": "grad @ bᵀ", "b": "aᵀ @ grad"},
)


def matmul(input: Tensor, other: Tensor) -> Tensor:
    return apply(MATMUL, input, other)


class ProductMethods:
    __slots__ = ()
    matmul = __matmul__ = matmul
