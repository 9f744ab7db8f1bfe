"""Finding every live tensor and node on demand. The engine keeps no register, which would cost time on every op."""

from __future__ import annotations

import gc
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from ..backends.backend import Backend
from ..backends.namespace import Array
from ..core.donation import is_spent
from ..core.node import OpNode, Output
from ..core.recipes import Recipe
from ..core.saved import Packed
from ..core.tensor import TensorBase

Placed = tuple[Array, Backend]


class Census(NamedTuple):
    tensors: list[TensorBase]
    nodes: list[OpNode]

    def arrays(self) -> Iterator[Placed]:
        """Every array that a tensor or a node keeps alive."""
        yield from saved_arrays(self.nodes)
        for tensor in self.tensors:
            yield tensor._array, tensor._backend
            if tensor._recipe is not None:
                yield from ((each.array, tensor._backend) for each in tensor._recipe.stored())


def take_census() -> Census:
    # By `type`, since `isinstance` would run the code of any proxy object on the heap.
    tensor_types, node_types = _family(TensorBase), _family(OpNode)
    ours = [each for each in gc.get_objects() if type(each) in tensor_types or type(each) in node_types]
    # Another thread may be in the middle of making one; these are the fields that it sets last.
    return Census(
        [each for each in ours if type(each) in tensor_types and hasattr(each, "_donated") and not is_spent(each)],
        [each for each in ours if type(each) in node_types and hasattr(each, "id")],
    )


def count_ops(nodes: Iterable[OpNode]) -> int:
    """An op with several results counts once."""
    return sum(not isinstance(node, Output) for node in nodes)


def saved_arrays(nodes: Iterable[OpNode]) -> Iterator[Placed]:
    for node in nodes:
        for kept in node.saved or ():
            if kept is None:
                continue
            if isinstance(kept.source, Recipe):
                yield from ((each.array, node.backend) for each in kept.source.stored())
            elif not isinstance(kept.source, Packed):
                yield kept.array, node.backend
            elif isinstance(packed := kept.source.packed, TensorBase):
                yield packed._array, packed._backend


def total_bytes(arrays: Iterable[Placed]) -> int:
    """Memory that several arrays share counts once, and a view counts as all the memory that it keeps alive."""
    owners = (backend.owner(array) for array, backend in arrays)
    return sum({id(owner): int(owner.nbytes) for owner in owners}.values())


def _family(cls: type) -> set[Any]:
    return {cls}.union(*map(_family, cls.__subclasses__()))
