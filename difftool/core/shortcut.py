"""Dispatch and the backward step, written out straight for simple ops on tiny floats.

There Python's own overhead is nearly all the cost, and this takes about half of it away. It adds no behaviour: the
tests hold it to the same bits and the same graph as the long way round. Skip it on a first reading.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache
from operator import add
from sys import _getframe
from typing import TYPE_CHECKING, Any
from weakref import ref

import numpy as np

from ..backends.backend import quiet
from . import table
from .node import Leaf, OpNode, clock, next_id, prune_consumers
from .observer import backward_observers, observers
from .plan import FormulaPlan, Plan, RulePlan
from .saved import Saved
from .source import OWN_FOLDERS
from .tensor import TensorBase, Version
from .views import catch_up

if TYPE_CHECKING:
    from ..backends.backend import Backend
    from ..backends.formula import Formula
    from ..ops.tensor import Tensor
    from .backward import Walk
    from .freeing import Freed
    from .modes import Mode
    from .op import Op

MAX_SIZE = 8000
"""The most elements that the result may have. Any larger one belongs in the pool."""

_MAX_FACTOR = 89  # The square root of that.
_SINGLE, _DOUBLE = np.dtype("float32"), np.dtype("float64")
_NO_OPTIONS: dict[str, Any] = {}
_new, _asarray = object.__new__, np.asarray

# What kind of call it is, as bits. The lowest two say which inputs are tracked.
_FIRST_IS_NUMBER, _SECOND_IS_NUMBER, _SCALAR, _ONE_SHAPE = 4, 8, 16, 32


class ScalarPlan(FormulaPlan):
    """For a 0-d node, whose step can run on NumPy's scalars. They are ten times as quick as its 0-d arrays."""

    function: Any


class TinyPlan(FormulaPlan):
    """For a node whose tensor inputs all have its own shape, dtype and device, so no contribution needs fitting."""

    function: Any


def _bare(formula: Formula, backend: Backend) -> Any:
    """The formula for scalars or arrays, or None if the two could differ in the last bit."""
    if any(symbol in formula.text for symbol in ("**", "%", "//")):
        return None
    return formula.function(backend.formula_functions())


def _prepare(op: Op, kind: int, count: int, backend: Backend) -> tuple[Any, Any, list[int], list[int]]:
    """For one kind of call: the forward function, the plan, the positions of tensors, and the slots to save."""
    assert op.formula is not None and op.shortcuts is not None
    plan = op.plan(kind & 3, count)
    if isinstance(plan, FormulaPlan) and kind >= _SCALAR and (function := _bare(plan.formula, backend)):
        plan = (ScalarPlan if kind & _SCALAR else TinyPlan)(op, plan.positions, count)
        plan.function = function
    tensors = [position for position in range(count) if not kind & _FIRST_IS_NUMBER << position]
    slots = [slot for slot in plan.reads if slot == count or slot in tensors] if plan else []
    prepared = op.shortcuts[kind] = _bare(op.formula, backend), plan, tensors, slots
    return prepared


def apply_tiny(op: Op, inputs: tuple[Any, ...], mode: Mode) -> Tensor | None:
    """What `dispatch.apply` would give, or None if this is not that case."""
    if mode.levels or mode.checkpointing or mode.held or mode.saved_hooks:
        return None
    x, y = inputs[0], inputs[-1]
    count = len(inputs)
    kind = 0
    if type(x) is float or type(x) is int:
        kind, x, y = _FIRST_IS_NUMBER, y, x
    elif type(y) is float or type(y) is int:
        kind = _SECOND_IS_NUMBER
    if not isinstance(x, TensorBase) or x._view is not None or x._donated:
        return None
    a, backend = x._array, x._backend
    dtype, size, shape = a.dtype, a.size, a.shape
    if x._node is not None and x._node.tracked and mode.grad:
        kind += 2 if kind == _FIRST_IS_NUMBER else 1
    if count == 2 and kind < _FIRST_IS_NUMBER:
        if not isinstance(y, TensorBase) or y._view is not None or y._donated or y._backend is not backend:
            return None
        if y._node is not None and y._node.tracked and mode.grad:
            kind += 2
        y = y._array
        if y.dtype is not dtype or (len(shape) > 1 and not a.flags.c_contiguous):
            return None
        if y.shape != shape:
            size, shape = size * y.size, None
        elif not shape:
            y = y[()]
    if size > MAX_SIZE or (dtype is not _SINGLE and dtype is not _DOUBLE) or not backend.is_host:
        return None
    if shape == ():
        a = a[()]
        kind += _SCALAR
    elif shape is not None:
        kind += _ONE_SHAPE

    function, plan, tensors, slots = op.shortcuts.get(kind) or _prepare(op, kind, count, backend)  # type: ignore[union-attr]
    if function is None:
        return None
    try:
        if count == 1:
            (array,) = quiet.copy().run(function, a)
        elif kind & _FIRST_IS_NUMBER:
            (array,) = quiet.copy().run(function, y, a)
        else:
            (array,) = quiet.copy().run(function, a, y)
    except (ValueError, TypeError, OverflowError):
        return None  # The long way round explains it.
    array = _asarray(array)
    if plan is not None and array.dtype is not dtype:
        return None
    return _result(op, inputs, array, backend, plan, tensors, slots, mode, 4)


class TinyLinearPlan(RulePlan):
    """For a dense layer on a matrix. Besides element-wise ops, small models are made of little else."""

    passes_on = False

    def __init__(self, op: Op, positions: Sequence[int], count: int) -> None:
        super().__init__(op, positions, count)
        of_input, of_weight, of_bias = (position in positions for position in range(3))

        def function(grad: Any, *read: Any) -> list[Any]:  # It reads the weight, the input, or both in that order.
            parts = [grad.dot(read[0])] if of_input else []
            if of_weight:
                parts.append(grad.T.dot(read[-1]))
            if of_bias:
                parts.append(grad[0] if len(grad) == 1 else np.add.reduce(grad))
            return parts

        self.function = function


def apply_tiny_linear(op: Op, inputs: tuple[Any, ...], mode: Mode) -> Tensor | None:
    """`apply_tiny`, for `input @ weight.T + bias` on a matrix."""
    x, weight, bias = inputs
    if (
        observers
        or mode.levels
        or mode.checkpointing
        or mode.held
        or mode.saved_hooks
        or not isinstance(bias, TensorBase)
    ):
        return None
    a, w, b, backend = x._array, weight._array, bias._array, x._backend
    dtype = a.dtype
    if (
        a.size > _MAX_FACTOR
        or w.size > _MAX_FACTOR
        or not (a.ndim == 2 and w.shape == (*b.shape, a.shape[1]))
        or not (dtype is w.dtype is b.dtype and (dtype is _SINGLE or dtype is _DOUBLE))
        or not (backend is weight._backend is bias._backend and backend.is_host)
        or x._donated
        or weight._donated
        or bias._donated
        or weight._view is not None
        or bias._view is not None
    ):
        return None
    if x._view is not None:
        catch_up(x)
    array = quiet.copy().run(_affine, a, w, b)
    kind = 0
    if mode.grad:
        kind = x._node is not None and x._node.tracked
        kind += 2 * (weight._node is not None and weight._node.tracked)
        kind += 4 * (bias._node is not None and bias._node.tracked)
    plan = _linear_plan(op, kind)
    return _result(op, inputs, array, backend, plan, (0, 1, 2), plan.reads if plan else (), mode, 3)


def _affine(a: Any, w: Any, b: Any) -> Any:
    out = a.dot(w.T)
    out += b
    return out


@cache
def _linear_plan(op: Op, kind: int) -> Plan | None:
    return TinyLinearPlan(op, [position for position in range(3) if kind >> position & 1], 3) if kind else None


def _result(
    op: Op,
    inputs: tuple[Any, ...],
    array: Any,
    backend: Backend,
    plan: Plan | None,
    tensors: Sequence[int],
    slots: Sequence[int],
    mode: Mode,
    own_frames: int,
) -> Tensor:
    """`wrap`, `make_node` and `save` in one. The nearest `own_frames` are known to be difftool's."""
    result = _new(table.Tensor)
    result._array = array
    result._backend = backend
    result._node = result._grad = result._version = result._view = result._tangents = result._recipe = None
    result._donated = False
    if plan is None:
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
    node.dtype = array.dtype
    node.value = array.item() if array.size == 1 else None
    frame = _getframe(own_frames)
    while (code := frame.f_code).co_filename.startswith(OWN_FOLDERS) and frame.f_back is not None:
        frame = frame.f_back
    node.site = code, frame.f_lasti

    node.inputs = parents = [*inputs]
    depth = 0
    for position in tensors:
        tensor = inputs[position]
        parent = tensor._node
        if parent is None:
            parent = tensor._node = Leaf(tensor)
        parents[position] = parent
        if parent.depth:
            if parent.depth > depth:
                depth = parent.depth
            consumers = parent.consumers
            consumers.append(ref(node))
            if len(consumers) > 31:
                prune_consumers(parent)
        elif tensor._array.size == 1:
            if node.numbers is None:
                node.numbers = {}
            node.numbers[position] = tensor._array.item()
    node.depth = depth + 1
    node.id = next_id()

    if slots:
        count = len(inputs)
        saved: list[Any] = [None] * (count + 1)
        for slot in slots:
            tensor = result if slot == count else inputs[slot]
            kept = saved[slot] = _new(Saved)
            version = tensor._version
            if version is None:
                version = tensor._version = _new(Version)
                version.count = 0
            kept.version = version
            kept.count = version.count
            kept.array = tensor._array
            kept.tangents = tensor._tangents
            kept.source = None
        node.saved = saved
    return result


def skip_tiny_steps(walk: Walk, consumed: list[OpNode], freed: Freed) -> Iterator[OpNode]:
    """The nodes of a walk in order, but for the plain tiny ones, whose steps are run here on the way."""
    if walk.on_tensors or walk.wanted is not None or walk.mode.held is not None or backward_observers:
        yield from walk.order
        return
    pending, run, release = walk.pending, quiet.copy().run, not walk.retain_graph
    saved: Any
    kept: Any
    operands: Any
    parts: Any
    for node in walk.order:
        plan: Any = node.plan
        grad = pending.get(node)
        scalar = type(plan) is ScalarPlan
        if (
            not (scalar or type(plan) is TinyPlan or type(plan) is TinyLinearPlan)
            or grad is None
            or node.hooks
            or node.freed
            or node.id < clock.latest_write
        ):
            if node.value is not None and isinstance(grad, np.generic):
                pending[node] = _asarray(grad)
            grad = saved = kept = operands = parts = part = None  # What the last step read must be free to go.
            yield node
            continue
        del pending[node]
        inputs, saved, dtype = node.inputs, node.saved, node.dtype
        if scalar:
            node.grad = float(grad)
            if type(grad) is np.ndarray:
                grad = grad[()]
        elif node.value is not None:
            node.grad = grad.item()
        if plan.passes_on:
            parts = grad, grad
        else:
            operands = [grad]
            for slot in plan.reads:
                kept = saved and saved[slot]
                operands.append((kept.array[()] if scalar else kept.array) if kept else run(dtype.type, inputs[slot]))
            parts = run(plan.function, *operands)
        for position, part in zip(plan.positions, parts):
            parent = inputs[position]
            if (type(part) is not dtype.type) if scalar else (part.dtype is not dtype):
                part = run(dtype.type, part)
            pending[parent] = run(add, pending[parent], part) if parent in pending else part
        if saved is not None and release:
            consumed.append(node)
            node.freed, node.dead, node.saved = freed, True, None
    for leaf, grad in pending.items():
        if isinstance(grad, np.generic):
            pending[leaf] = _asarray(grad)
