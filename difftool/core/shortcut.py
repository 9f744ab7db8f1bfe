"""`dispatch.apply`, written out straight for the commonest case: one or two tiny floats in an element-wise op.

There Python's own overhead is nearly all the cost, and this takes about half of it away. It adds no behaviour, and the
tests hold it to the same results and the same graph, so skip it on a first reading.
"""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any
from weakref import ref

import numpy as np

from ..backends.backend import quiet
from . import table
from .node import Leaf, OpNode, next_id, prune_consumers
from .saved import save
from .source import OWN_FOLDERS
from .tensor import TensorBase

if TYPE_CHECKING:
    from ..ops.tensor import Tensor
    from .modes import Mode
    from .op import Op

MAX_SIZE = 8000
"""The most elements that the result may have. Any larger one belongs in the pool."""

_SINGLE, _DOUBLE = np.dtype("float32"), np.dtype("float64")
_NO_OPTIONS: dict[str, Any] = {}
_new = object.__new__


def apply_tiny(op: Op, inputs: tuple[Any, ...], mode: Mode) -> Tensor | None:
    """The op's result, or None if this is not that case."""
    if mode.levels or mode.checkpointing or mode.held is not None:
        return None
    # `x` is a tensor. `y` is the other operand, on either side: a tensor, a number, or nothing.
    x: Any = inputs[0]
    y: Any = inputs[1] if len(inputs) == 2 else None
    swapped = type(x) is float or type(x) is int
    if swapped:
        x, y = y, x
    if not isinstance(x, TensorBase) or x._view is not None or x._donated:
        return None
    a, backend = x._array, x._backend
    dtype, size = a.dtype, a.size
    tracked = x._node is not None and x._node.tracked
    if swapped:
        tracked = tracked << 1
    if isinstance(y, TensorBase):
        b = y._array
        if y._view is not None or y._donated or y._backend is not backend or b.dtype is not dtype:
            return None
        size *= b.size
        if y._node is not None and y._node.tracked:
            tracked += 2
    elif type(y) is float or type(y) is int or len(inputs) == 1:
        b = y
    else:
        return None
    function = backend.direct[op.formula]
    if size > MAX_SIZE or (dtype is not _SINGLE and dtype is not _DOUBLE) or function is None:
        return None

    if not a.ndim:  # NumPy's scalars are ten times as quick as its 0-d arrays.
        a, b = a[()], b if b is y or b.ndim else b[()]
    try:
        if y is None:
            array = quiet.copy().run(function, a)[0]
        else:
            array = (quiet.copy().run(function, b, a) if swapped else quiet.copy().run(function, a, b))[0]
    except (ValueError, TypeError, OverflowError):
        return None  # The long way round explains it.

    result = _new(table.Tensor)
    result._array = array
    result._backend = backend
    result._node = result._grad = result._version = result._view = result._tangents = result._recipe = None
    result._donated = False
    if not (tracked and mode.grad):
        return result
    count = len(inputs)
    plan = op.plans.get(tracked | 1 << count) or op.plan(tracked, count)
    if plan is None or array.dtype is not dtype:
        return result

    node = result._node = _new(OpNode)
    node.op = op
    node.plan = plan
    node.options = _NO_OPTIONS
    node.backend = backend
    node.tracked = True
    node.dead = False
    node.grad = node.label = node.hooks = node.numbers = node.saved = node.freed = None
    node.consumers = []
    node.scope = mode.scope
    node.shape = array.shape
    node.dtype = dtype
    node.value = array.item() if size == 1 else None
    frame = sys._getframe(3)
    while frame.f_code.co_filename.startswith(OWN_FOLDERS) and frame.f_back is not None:
        frame = frame.f_back
    node.site = frame.f_code, frame.f_lasti

    node.inputs = parents = []
    depth = 0
    for operand in inputs:
        if operand is x or b is not y:
            parent = operand._node
            if parent is None:
                parent = operand._node = Leaf(operand)
            if parent.depth:
                if parent.depth > depth:
                    depth = parent.depth
                parent.consumers.append(ref(node))
                if len(parent.consumers) > 31:
                    prune_consumers(parent)
            elif operand._array.size == 1:
                node.numbers = {**(node.numbers or _NO_OPTIONS), len(parents): operand._array.item()}  # type: ignore[dict-item]
            operand = parent
        parents.append(operand)
    node.depth = depth + 1
    node.id = next_id()

    if plan.reads:
        saved: list[Any] = [None] * (count + 1)
        for slot in plan.reads:
            kept = result if slot == count else inputs[slot]
            if kept is not y or b is not y:
                saved[slot], node.saved = save(kept, kept._array, mode), saved
    return result
