"""Methods that overwrite a tensor. Each is an ordinary op, whose result the engine writes back."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ..backends.namespace import Array, Namespace
from ..core.dispatch import apply
from ..core.in_place import apply_in_place
from ..core.op import Op
from ..core.views import Step
from . import arithmetic
from .creation import zeros_like

if TYPE_CHECKING:
    from .tensor import Tensor

__all__: list[str] = []


def _write_view(xp: Namespace, base: Array, values: Array, step: Step) -> Array:
    # Taking the same view of the elements' numbers finds them whatever the layout of `base`.
    places = xp.arange(base.size).reshape(base.shape)
    for each in step.path():
        views = each.op.forward(xp, places, **each.options)
        places = views if each.index is None else views[each.index]
    out = xp.copy(base)
    out.reshape(-1)[places] = values
    return out


WRITE_VIEW = Op(
    "write",
    "base values",
    _write_view,
    vjp={
        "base": lambda grad, step: apply(WRITE_VIEW, grad, 0, step=step),
        "values": lambda grad, step: step.replay(grad),
    },
    jvp="linear",
    shown={"out": "base, with a part replaced", "base": "grad, and 0 in that part", "values": "that part of grad"},
)
COPY = Op(
    "copy",
    "old new",
    lambda xp, old, new: xp.full(old.shape, new, old.dtype),
    vjp={"old": lambda grad: zeros_like(grad), "new": lambda grad: grad},
    jvp="linear",
    write=lambda xp, old, new: xp.assign(old, new),
    shown={"out": "new", "old": "0", "new": "grad"},
)


def _in_place(op: Op) -> Any:
    def method(self: Tensor, other: Tensor | float) -> Tensor:
        return apply_in_place(op, self, other)

    return method


def copy_(self: Tensor, other: Tensor | float) -> Tensor:
    return apply_in_place(COPY, self, other)


def zero_(self: Tensor) -> Tensor:
    return apply_in_place(COPY, self, 0)


class InPlaceMethods:
    __slots__ = ()
    add_ = __iadd__ = _in_place(arithmetic.ADD)
    sub_ = __isub__ = _in_place(arithmetic.SUB)
    mul_ = __imul__ = _in_place(arithmetic.MUL)
    div_ = __itruediv__ = _in_place(arithmetic.DIV)
    copy_ = fill_ = copy_
    zero_ = zero_
