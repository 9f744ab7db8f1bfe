"""`x[key]` and `x[key] = value`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ..backends.namespace import Array, Namespace, Shape
from ..core.dispatch import apply
from ..core.op import Op
from ..core.tensor import TensorBase

if TYPE_CHECKING:
    from .tensor import Tensor

__all__: list[str] = []

Key = tuple[Any, ...]
"""Ints, slices, None and Ellipsis, with "tensor" where an index tensor goes."""


def _fill_in(key: Key, indices: tuple[Array, ...]) -> Key:
    remaining = iter(indices)
    # A closing Ellipsis makes NumPy give a 0-d view where it would give a scalar.
    return (*(next(remaining) if part == "tensor" else part for part in key), *[...] * (... not in key))


def _put_in_zeros(xp: Namespace, values: Array, *indices: Array, key: Key, shape: Shape) -> Array:
    out = xp.zeros(shape, values.dtype)
    if indices:
        xp.add_at(out, _fill_in(key, indices), values)
    else:
        out[_fill_in(key, ())] = values
    return out


SLICE = Op(
    "slice",
    "x",
    lambda xp, x, key: x[_fill_in(key, ())],
    vjp={"x": lambda grad, x_shape, key: apply(UNINDEX, grad, key=key, shape=x_shape)},
    jvp="linear",
    kind="view",
    shown={"out": "x[key]", "x": "grad at key, and 0 elsewhere"},
)
INDEX = Op(
    "index",
    "x *indices",
    lambda xp, x, *indices, key: x[_fill_in(key, indices)],
    vjp={"x": lambda grad, indices, x_shape, key: apply(UNINDEX, grad, *indices, key=key, shape=x_shape)},
    jvp="linear",
    exempt="indices",
    shown={"out": "x[key]", "x": "grad added at key, and 0 elsewhere"},
)
UNINDEX = Op(
    "unindex",
    "values *indices",
    _put_in_zeros,
    vjp={"values": lambda grad, indices, key: apply(INDEX if indices else SLICE, grad, *indices, key=key)},
    jvp="linear",
    exempt="indices",
    shown={"out": "values added at key, and 0 elsewhere", "values": "grad[key]"},
)


def getitem(input: Tensor, key: Any) -> Tensor:
    parts = key if isinstance(key, tuple) else (key,)
    indices = [part for part in parts if isinstance(part, TensorBase)]
    template = tuple("tensor" if isinstance(part, TensorBase) else part for part in parts)
    return apply(INDEX if indices else SLICE, input, *indices, key=template)


def setitem(input: Tensor, key: Any, value: Tensor | float) -> None:
    if any(isinstance(part, TensorBase | list) for part in (key if isinstance(key, tuple) else (key,))):
        raise NotImplementedError("assignment takes ints and slices")
    getitem(input, key).copy_(value)


class IndexingMethods:
    __slots__ = ()
    __getitem__ = getitem
    __setitem__ = setitem
