"""Joining tensors, and splitting one into several views."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ..core.dispatch import apply, apply_several
from ..core.op import Op
from .arguments import axis

if TYPE_CHECKING:
    from .tensor import Tensor

__all__ = ["stack", "unbind"]

STACK = Op(
    "stack",
    "*parts",
    lambda xp, *parts, dim: xp.concatenate([xp.expand_dims(part, dim) for part in parts], dim),
    vjp={"parts": lambda grad, dim: unbind(grad, dim)},
    jvp="linear",
    promotion="common",
    shown={"out": "the parts, along a new axis", "parts": "its own slice of grad"},
)
UNBIND = Op(
    "unbind",
    "x",
    lambda xp, x, dim: [x[(*[slice(None)] * dim, index, ...)] for index in range(x.shape[dim])],
    vjp={"x": lambda grads, dim: stack(grads, dim)},
    jvp="linear",
    kind="view",
    several=True,
    shown={"out": "the slices of x", "x": "the slices' gradients, stacked"},
)


def stack(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    return apply(STACK, *tensors, dim=axis("stack", dim, tensors[0].ndim + 1))


def unbind(input: Tensor, dim: int = 0) -> tuple[Tensor, ...]:
    return apply_several(UNBIND, input, dim=axis("unbind", dim, input.ndim))


class JoiningMethods:
    __slots__ = ()
    unbind = unbind
