"""Copies, casts and transfers, and the ways out to Python and NumPy."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ..backends import dtypes
from ..backends.backend import Backend
from ..backends.devices import backend_for
from ..core.dispatch import apply
from ..core.observer import notify, observers
from ..core.op import Op
from ..core.source import explain
from ..core.tensor import export

if TYPE_CHECKING:
    from .tensor import Tensor

__all__ = ["clone"]

# The engine gives every gradient its value's dtype and device, which is all that these derivatives are.
CLONE = Op(
    "clone",
    "x",
    lambda xp, x: xp.astype(x, x.dtype),
    vjp={"x": lambda grad: grad},
    jvp="linear",
    shown={"out": "x", "x": "grad"},
)
TO = Op(
    "to",
    "x",
    lambda xp, x, dtype, device: xp.astype(x, dtype._numpy),
    vjp={"x": lambda grad: grad},
    jvp="linear",
    placed=True,
    shown={"out": "x, converted", "x": "grad, converted back"},
)


def clone(input: Tensor) -> Tensor:
    return apply(CLONE, input)


def convert(input: Tensor, dtype: dtypes.NumpyDtype, backend: Backend) -> Tensor:
    if input._array.dtype == dtype and input._backend is backend:
        return input
    return apply(TO, input, dtype=dtypes.BY_NUMPY_DTYPE[dtype], device=backend.device)


def to(input: Tensor, *args: Any, dtype: dtypes.dtype | None = None, device: Any = None) -> Tensor:
    for argument in args:
        if isinstance(argument, dtypes.dtype):
            dtype = argument
        else:
            device = argument
    backend = input._backend if device is None else backend_for(device)
    return convert(input, input._array.dtype if dtype is None else dtype._numpy, backend)


def read_out(input: Tensor, how: str) -> Any:
    """The tensor's data on the host. Observers hear of it: a trace cannot follow data from here on."""
    if observers:
        notify(observers, "read_out", input, how)
    return input._backend.to_host(input._array)


def item(input: Tensor) -> Any:
    if input._array.size != 1:
        raise RuntimeError(
            explain("item", f"a tensor with {input._array.size} elements cannot be converted to a number")
        )
    return read_out(input, "item").item()


def numpy(input: Tensor) -> Any:
    if input.requires_grad:
        raise RuntimeError(explain("numpy", "the tensor requires grad", "Use tensor.detach().numpy()."))
    export(input)
    return read_out(input, "numpy").view()


class ConversionMethods:
    __slots__ = ()
    clone = clone
    to = to
    item = item
    numpy = numpy

    def tolist(self: Any) -> Any:
        return read_out(self, "tolist").tolist()

    def __float__(self: Any) -> float:
        return float(item(self))

    def __int__(self: Any) -> int:
        return int(item(self))

    def __bool__(self: Any) -> bool:
        return bool(item(self))
