"""Sums, means and extremes over dimensions."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from ..backends import dtypes
from ..backends.namespace import Shape
from ..core.dispatch import apply
from ..core.op import Op
from .arguments import Dims, axes

if TYPE_CHECKING:
    from .tensor import Tensor

__all__ = ["argmax", "mean", "sum"]


def kept_shape(shape: Shape, dims: tuple[int, ...]) -> Shape:
    """The shape of a reduction's result with `keepdim`."""
    return tuple(1 if dim in dims else size for dim, size in enumerate(shape))


def spread(grad: Tensor, shape: Shape, dims: tuple[int, ...]) -> Tensor:
    """Give every element that went into a reduction the value that belongs to its result."""
    return grad.reshape(kept_shape(shape, dims)).expand(shape)


def count(shape: Shape, dims: tuple[int, ...]) -> int:
    return math.prod(shape[dim] for dim in dims)


SUM = Op(
    "sum",
    "x",
    lambda xp, x, dims, keepdim: x.sum(dims, dtype=None if x.dtype.kind == "f" else xp.int64, keepdims=keepdim),
    vjp={"x": lambda grad, x_shape, dims: spread(grad, x_shape, dims)},
    jvp="linear",
    promotion="common",
    shown={"out": "Σ x", "x": "grad, for every element"},
)
MEAN = Op(
    "mean",
    "x",
    lambda xp, x, dims, keepdim: x.sum(dims, keepdims=keepdim) / count(x.shape, dims),
    vjp={"x": lambda grad, x_shape, dims: spread(grad / count(x_shape, dims), x_shape, dims)},
    jvp="linear",
    promotion="same_float",
    shown={"out": "Σ x / n", "x": "grad / n, for every element"},
)
ARGMAX = Op("argmax", "x", lambda xp, x, dim, keepdim: x.argmax(dim, keepdims=keepdim))


def sum(input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: dtypes.dtype | None = None) -> Tensor:
    if dtype is None:
        return apply(SUM, input, dims=axes("sum", dim, input.ndim), keepdim=keepdim)
    return sum(input.to(dtype), dim, keepdim).to(dtype)


def mean(input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: dtypes.dtype | None = None) -> Tensor:
    input = input if dtype is None else input.to(dtype)
    return apply(MEAN, input, dims=axes("mean", dim, input.ndim), keepdim=keepdim)


def argmax(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    return apply(ARGMAX, input, dim=dim, keepdim=keepdim)


def sum_to(input: Tensor, shape: Shape) -> Tensor:
    """The opposite of broadcasting: sum over the axes that were added or stretched."""
    have = input._array.shape
    added = len(have) - len(shape)
    stretched = [added + dim for dim, size in enumerate(shape) if size != have[added + dim]]
    total = apply(SUM, input, dims=(*range(added), *stretched), keepdim=bool(stretched))
    return total if total._array.shape == shape else total.reshape(shape)


class ReductionMethods:
    __slots__ = ()
    sum = sum
    mean = mean
    argmax = argmax
