"""Reading the arguments that many ops share: dimensions, sizes and dtypes."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

from ..backends import dtypes
from ..core.source import explain

Dims: TypeAlias = int | Sequence[int] | None


def axis(op: str, dim: int, ndim: int) -> int:
    """A dimension counted from the front. A 0-d tensor accepts 0 and -1, as in PyTorch."""
    try:
        dim = operator.index(dim)
    except TypeError:
        raise TypeError(explain(op, f"a dimension must be an int, not {type(dim).__name__}")) from None
    count = ndim or 1
    if not -count <= dim < count:
        problem = f"Dimension out of range (expected to be in range of [{-count}, {count - 1}], but got {dim})"
        raise IndexError(explain(op, problem, f"The tensor has {ndim} dimensions."))
    return dim % count


def axes(op: str, dims: Dims, ndim: int) -> tuple[int, ...]:
    """The sorted axes to reduce. None, or no dimension at all, means every one."""
    if dims is None or (isinstance(dims, Sequence) and not dims):
        return tuple(range(ndim))
    found = sorted(axis(op, dim, ndim) for dim in (dims if isinstance(dims, Sequence) else [dims]))
    if len(set(found)) < len(found):
        raise RuntimeError(explain(op, f"a dimension appears more than once in {dims}"))
    return tuple(found) if ndim else ()


def ints(op: str, given: Sequence[Any]) -> tuple[int, ...]:
    """Sizes or dimensions, given one by one or as a single sequence."""
    if len(given) == 1 and isinstance(given[0], Sequence):
        given = given[0]
    try:
        return tuple(map(operator.index, given))
    except TypeError:
        raise TypeError(explain(op, f"expected ints, but got {tuple(given)!r}")) from None


def as_dtype(op: str, given: Any, default: dtypes.dtype | None = None) -> dtypes.dtype:
    """A difftool dtype, from one or from Python's `float`, `int` or `bool`. None is `default`, or the default float."""
    if given is None:
        return default or dtypes.get_default_dtype()
    if isinstance(given, dtypes.dtype):
        return given
    for python_type, dtype in ((float, dtypes.float64), (int, dtypes.int64), (bool, dtypes.bool_)):
        if given is python_type:
            return dtype
    raise TypeError(explain(op, f"dtype must be one of difftool's, such as difftool.float32, not {given!r}"))
