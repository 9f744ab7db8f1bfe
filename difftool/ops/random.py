"""Random tensors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ..backends import dtypes
from ..backends.devices import DeviceLike, backend_for
from ..backends.generator import Stream, default_stream, seed_every_device
from ..core.dispatch import apply
from ..core.op import Op
from .arguments import as_dtype, ints

if TYPE_CHECKING:
    from .tensor import Tensor

__all__ = ["manual_seed", "rand", "randn"]


def _sampler(name: str, method: str) -> Op:
    def draw(xp: Any, shape: Any, dtype: dtypes.dtype, device: Any, generator: Stream | None) -> Any:
        return getattr(xp.random_source(generator), method)(shape, dtype=dtype._numpy)

    return Op(name, "", draw, kind="random", placed=True)


RAND = _sampler("rand", "random")
RANDN = _sampler("randn", "standard_normal")


def manual_seed(seed: int) -> Stream:
    seed_every_device(seed)
    return default_stream(backend_for("cpu").device)


def _draw(
    op: Op,
    size: Sequence[Any],
    generator: Stream | None = None,
    dtype: dtypes.dtype | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    shape, where = ints(op.name, size), backend_for(device).device
    result = apply(op, shape=shape, dtype=as_dtype(op.name, dtype), device=where, generator=generator)
    return result.requires_grad_(requires_grad)


def rand(*size: int | Sequence[int], **options: Any) -> Tensor:
    return _draw(RAND, size, **options)


def randn(*size: int | Sequence[int], **options: Any) -> Tensor:
    return _draw(RANDN, size, **options)


class RandomMethods:
    __slots__ = ()
