"""Views that change a tensor's shape or the order of its axes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ..backends.namespace import Array, Namespace, Shape
from ..core.dispatch import apply
from ..core.op import Op
from .arguments import axis, ints

if TYPE_CHECKING:
    from .tensor import Tensor

__all__ = ["broadcast_to", "flatten", "permute", "reshape", "transpose", "unsqueeze"]

RESHAPE = Op(
    "reshape",
    "x",
    lambda xp, x, shape: x.reshape(shape),
    vjp={"x": lambda grad, x_shape: grad.reshape(x_shape)},
    jvp="linear",
    kind="view",
    may_copy=True,
    shown={"out": "x, in another shape", "x": "grad, in the shape of x"},
)
FLATTEN = RESHAPE.renamed("flatten")
UNSQUEEZE = RESHAPE.renamed("unsqueeze")
PERMUTE = Op(
    "permute",
    "x",
    lambda xp, x, dims: x.transpose(dims),
    vjp={"x": lambda grad, dims: grad.permute([dims.index(dim) for dim in range(len(dims))])},
    jvp="linear",
    kind="view",
    shown={"out": "x, with its axes reordered", "x": "grad, with the axes put back"},
)
TRANSPOSE = PERMUTE.renamed("transpose")


def _expand(xp: Namespace, x: Array, shape: Shape) -> Array:
    added = len(shape) - x.ndim
    return xp.broadcast_to(x, tuple(x.shape[i - added] if n == -1 and i >= added else n for i, n in enumerate(shape)))


# The engine sums a gradient over broadcast axes, which is all that this derivative is.
EXPAND = Op(
    "expand",
    "x",
    _expand,
    vjp={"x": lambda grad: grad},
    jvp="linear",
    kind="view",
    shown={"out": "x, repeated", "x": "Σ grad over the repeats"},
)


def reshape(input: Tensor, *shape: int | Sequence[int]) -> Tensor:
    return apply(RESHAPE, input, shape=ints("reshape", shape))


def flatten(input: Tensor, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    shape = input._array.shape
    start, end = axis("flatten", start_dim, len(shape)), axis("flatten", end_dim, len(shape))
    return apply(FLATTEN, input, shape=(*shape[:start], -1, *shape[end + 1 :]))


def unsqueeze(input: Tensor, dim: int) -> Tensor:
    shape = input._array.shape
    dim = axis("unsqueeze", dim, len(shape) + 1)
    return apply(UNSQUEEZE, input, shape=(*shape[:dim], 1, *shape[dim:]))


def permute(input: Tensor, *dims: int | Sequence[int]) -> Tensor:
    return apply(PERMUTE, input, dims=tuple(axis("permute", dim, input.ndim) for dim in ints("permute", dims)))


def transpose(input: Tensor, dim0: int, dim1: int) -> Tensor:
    order = list(range(input.ndim))
    a, b = axis("transpose", dim0, len(order)), axis("transpose", dim1, len(order))
    if order:
        order[a], order[b] = b, a
    return apply(TRANSPOSE, input, dims=tuple(order))


def expand(input: Tensor, *size: int | Sequence[int]) -> Tensor:
    return apply(EXPAND, input, shape=ints("expand", size))


def broadcast_to(input: Tensor, size: Sequence[int]) -> Tensor:
    return expand(input, size)


class ShapeMethods:
    __slots__ = ()
    reshape = reshape
    flatten = flatten
    unsqueeze = unsqueeze
    permute = permute
    transpose = transpose
    expand = expand
    broadcast_to = broadcast_to
