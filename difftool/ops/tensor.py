"""`Tensor`: the core's base class, with the methods of every family of ops."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

from ..backends import devices, dtypes
from .arguments import axis
from .arithmetic import ArithmeticMethods
from .comparison import ComparisonMethods
from .conversion import ConversionMethods
from .creation import CreationMethods
from .cumulative import CumulativeMethods
from .distances import DistanceMethods
from .extremes import ExtremeMethods
from .gathering import GatheringMethods
from .history import HistoryMethods
from .in_place import InPlaceMethods
from .indexing import IndexingMethods
from .joining import JoiningMethods
from .linear_algebra import LinearAlgebraMethods
from .operators import OperatorMethods
from .printing import PrintingMethods
from .products import ProductMethods
from .random import RandomMethods
from .reduction import ReductionMethods
from .rounding import RoundingMethods
from .selection import SelectionMethods
from .shape import ShapeMethods
from .softmax import SoftmaxMethods
from .sorting import SortingMethods
from .statistics import StatisticsMethods
from .transcendental import TranscendentalMethods

__all__ = ["Size", "Tensor"]


class Size(tuple[int, ...]):
    """A tensor's shape."""

    __slots__ = ()

    def numel(self) -> int:
        return math.prod(self)

    def __repr__(self) -> str:
        return f"difftool.Size({list(self)})"


class Tensor(
    ArithmeticMethods,
    TranscendentalMethods,
    RoundingMethods,
    SelectionMethods,
    OperatorMethods,
    CumulativeMethods,
    SoftmaxMethods,
    ExtremeMethods,
    CreationMethods,
    ComparisonMethods,
    ReductionMethods,
    StatisticsMethods,
    SortingMethods,
    DistanceMethods,
    ProductMethods,
    LinearAlgebraMethods,
    ShapeMethods,
    IndexingMethods,
    JoiningMethods,
    GatheringMethods,
    InPlaceMethods,
    RandomMethods,
    ConversionMethods,
    PrintingMethods,
    HistoryMethods,
):
    """An array of numbers that remembers how it was computed."""

    __slots__ = ()
    __hash__ = object.__hash__
    __array_priority__ = 1000  # Makes `array * tensor` our op rather than NumPy's.

    @property
    def shape(self) -> Size:
        return Size(self._array.shape)

    @property
    def ndim(self) -> int:
        return len(self._array.shape)

    @property
    def dtype(self) -> dtypes.dtype:
        return dtypes.BY_NUMPY_DTYPE[self._array.dtype]

    @property
    def device(self) -> devices.device:
        return self._backend.device

    @property
    def T(self) -> Tensor:
        return self.permute(range(self.ndim)[::-1])

    @property
    def mT(self) -> Tensor:
        return self.transpose(-2, -1)

    def size(self, dim: int | None = None) -> Any:
        return self.shape if dim is None else self.shape[axis("size", dim, self.ndim)]

    def dim(self) -> int:
        return self.ndim

    def numel(self) -> int:
        return self.shape.numel()

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("len() of a 0-d tensor")
        return self.shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        if not self.ndim:
            raise TypeError("iteration over a 0-d tensor")
        return iter(self.unbind())
