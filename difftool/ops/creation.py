"""Making tensors from data, or from nothing."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..backends import dtypes
from ..backends.devices import DeviceLike, backend_for
from ..core.dispatch import apply
from ..core.op import Op
from ..core.tensor import share, wrap
from .arguments import as_dtype, ints

if TYPE_CHECKING:
    from .tensor import Tensor

__all__ = ["from_numpy", "full", "ones", "tensor", "zeros", "zeros_like"]

FULL = Op("full", "", lambda xp, shape, value, dtype, device: xp.full(shape, value, dtype._numpy), placed=True)
FULL_LIKE = Op("full_like", "x", lambda xp, x, value: xp.full(x.shape, value, x.dtype))


def tensor(
    data: Any, *, dtype: dtypes.dtype | None = None, device: DeviceLike | None = None, requires_grad: bool = False
) -> Tensor:
    array = np.asarray(data)
    from_python = array.dtype.kind == "f" and not isinstance(data, np.ndarray | np.generic)
    dtype = as_dtype("tensor", dtype, None if from_python else dtypes.from_numpy_dtype(array.dtype))
    backend = backend_for(device)
    return wrap(backend.xp.copy(backend.from_host(array), dtype._numpy), backend).requires_grad_(requires_grad)


def from_numpy(array: Any) -> Tensor:
    dtypes.from_numpy_dtype(array.dtype)
    result = wrap(array, backend_for("cpu"))
    share(result)
    return result


def full(
    size: Sequence[int],
    fill_value: float,
    *,
    dtype: dtypes.dtype | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    dtype = as_dtype("full", dtype, dtypes.BY_NUMPY_DTYPE[dtypes.result_dtype([fill_value])])
    result = apply(FULL, shape=ints("full", [size]), value=fill_value, dtype=dtype, device=backend_for(device).device)
    return result.requires_grad_(requires_grad)


def zeros(*size: int | Sequence[int], **options: Any) -> Tensor:
    return full(ints("zeros", size), 0.0, **options)


def ones(*size: int | Sequence[int], **options: Any) -> Tensor:
    return full(ints("ones", size), 1.0, **options)


def zeros_like(input: Tensor) -> Tensor:
    return apply(FULL_LIKE, input, value=0)
