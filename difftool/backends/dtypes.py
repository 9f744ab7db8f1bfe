"""Element types, and PyTorch's rules for mixing them."""

from collections.abc import Iterable
from typing import Any

import numpy as np

NumpyDtype = np.dtype[Any]


class dtype:
    """The type of a tensor's elements. There is one object per type, so `is` compares them."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._numpy: NumpyDtype = np.dtype(name)
        self.is_floating_point = self._numpy.kind == "f"
        self.is_signed = self._numpy.kind in "fi"
        self.is_complex = False
        self.itemsize = self._numpy.itemsize

    def __repr__(self) -> str:
        return f"difftool.{self.name}"

    def __reduce__(self) -> tuple[Any, ...]:
        return from_numpy_dtype, (self.name,)


ALL = tuple(map(dtype, ["bool", "uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64"]))
bool_, uint8, int8, int16, int32, int64, float16, float32, float64 = ALL
BY_NUMPY_DTYPE = {each._numpy: each for each in ALL}

_default = float32


def from_numpy_dtype(numpy_dtype: Any) -> dtype:
    try:
        return BY_NUMPY_DTYPE[np.dtype(numpy_dtype)]
    except KeyError:
        names = ", ".join(each.name for each in ALL)
        raise TypeError(f"difftool has no {numpy_dtype} tensors. Convert the data to one of: {names}.") from None


def get_default_dtype() -> dtype:
    """The type that Python floats become."""
    return _default


def set_default_dtype(d: dtype) -> None:
    """Choose the type that Python floats become."""
    global _default
    if not isinstance(d, dtype) or not d.is_floating_point:
        raise TypeError(f"set_default_dtype: the default must be a floating-point dtype, not {d!r}")
    _default = d


def category(numpy_dtype: NumpyDtype) -> int:
    """Booleans rank below integers, and integers below floats."""
    return {"b": 0, "u": 1, "i": 1, "f": 2}[numpy_dtype.kind]


def promote_pair(a: NumpyDtype, b: NumpyDtype) -> NumpyDtype:
    # Unlike in NumPy, the higher category wins whatever its width: int64 with float16 is float16.
    if category(a) != category(b):
        return max(a, b, key=category)
    return np.promote_types(a, b)


def result_dtype(operands: Iterable[Any]) -> NumpyDtype:
    """The common type of arrays and Python numbers.

    Arrays with axes decide first, then 0-d arrays, then numbers; a later group counts only if its category is higher.
    """
    groups: list[NumpyDtype | None] = [None, None, None]
    for operand in operands:
        if isinstance(operand, int | float):
            kind = bool_ if isinstance(operand, bool) else int64 if isinstance(operand, int) else _default
            group, own = 2, kind._numpy
        else:
            group, own = (0 if operand.ndim else 1), operand.dtype
        so_far = groups[group]
        groups[group] = own if so_far is None else promote_pair(so_far, own)
    return max((each for each in groups if each is not None), key=category)
