"""In-place ops: the functional twin, then a write that gives the memory's owner a new history."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ..backends.backend import quiet
from ..backends.dtypes import category
from . import table
from .dispatch import apply, connect
from .modes import Mode, current
from .node import Leaf, OpNode, clock, next_id
from .observer import notify, observers
from .promotion import as_operand, common_backend, promote
from .source import explain, user_site
from .tensor import TensorBase, node_of, share, wrap
from .views import adopt, catch_up

if TYPE_CHECKING:
    from ..ops.tensor import Tensor
    from .op import Op


def mark_written(tensor: TensorBase, writer: str) -> None:
    """Record that a tensor's memory has changed. Whoever writes to an array directly calls this."""
    tensor._recipe = None
    version = tensor._version
    if version is not None:  # Otherwise nothing has saved or viewed it.
        version.count += 1
        version.last_write = writer, user_site()
        clock.latest_write = next_id()


def apply_in_place(op: Op, target: Tensor, /, *operands: Any, **options: Any) -> Tensor:
    """Put `apply(op, target, *operands)` into `target`. Nothing changes unless every check passes."""
    mode, name = current.mode, f"{op.name}_"
    operands = tuple(as_operand(op, operand) for operand in operands)
    tracked = mode.grad and any(_is_tracked(each) for each in (target, *operands))
    check_writable(name, target, tracked, mode)
    outer = mode.within, mode.checkpointing
    # A recipe would need the very values that are about to go.
    mode.within, mode.checkpointing = mode.within or "write", False
    try:
        if tracked or mode.levels or observers:
            _write_with_history(name, op, target, operands, options, mode)
        else:
            _write_values(name, op, target, operands, options)
    finally:
        mode.within, mode.checkpointing = outer
    if observers:
        notify(observers, "wrote", op, target, operands, options)
    return target


def _write_values(name: str, op: Op, target: Tensor, operands: Sequence[Any], options: dict[str, Any]) -> None:
    """With no history to keep, the op may work in the target's own memory."""
    if op.write is not None:
        arrays = [each._array if isinstance(each, TensorBase) else each for each in (target, *operands)]
        backend = common_backend(op, (target, *operands), arrays)
        promote(op, arrays, backend)
        if arrays[0] is target._array:
            try:
                backend.run(f"{op.kernel}_", lambda *args, **kwargs: op.write(*args, **kwargs) or (), arrays, options)  # type: ignore[misc]
            except (ValueError, TypeError, IndexError, OverflowError):
                pass  # It checks before it writes, and the twin below explains the error.
            else:
                mark_written(target, name)
                return
    lent = wrap(target._array, target._backend)
    lent._donated = op.formula is not None
    _store(name, target, apply(op, lent, *operands, **options))


def _write_with_history(
    name: str, op: Op, target: Tensor, operands: Sequence[Any], options: dict[str, Any], mode: Mode
) -> None:
    tracked = sum(_is_tracked(each) << position for position, each in enumerate((target, *operands)))
    plan = op.plan(tracked, 1 + len(operands)) if mode.grad else None
    before = target
    if mode.levels or (plan is not None and 0 in plan.reads):  # A derivative needs the old values.
        before = wrap(target._backend.xp.copy(target._array), target._backend)
        before._node, before._tangents = node_of(target), target._tangents
        operands = [before if each is target else each for each in operands]
    result = apply(op, before, *operands, **options)
    _check_fits(name, target, result)
    if result._array.dtype != target._array.dtype:
        result = table.convert(result, target._array.dtype, target._backend)
    _store(name, target, result)
    _save_target_instead(result, target)
    take_history(target, result, mode)


def take_history(target: Tensor, result: Tensor, mode: Mode) -> None:
    """`target` now holds the values of `result`. If it is a view, its base changes, and the other views follow."""
    view = target._view
    if view is None:
        adopt(target, result)
    elif _is_tracked(result) or result._tangents:
        base, where = view.base, {"step": view.step}
        updated = wrap(base._array, base._backend)
        plan = table.write_view.plan(_is_tracked(base) | _is_tracked(result) << 1, 2) if mode.grad else None
        notify(observers, "op_started", table.write_view, (base, result))
        connect(table.write_view, (base, result), [base._array, result._array], where, [updated], plan, mode)
        notify(observers, "op_finished", table.write_view, (base, result), where, [updated])
        adopt(base, updated)


def _store(name: str, target: Tensor, result: Tensor) -> None:
    if result._array is not target._array:
        _check_fits(name, target, result)
        quiet.copy().run(target._backend.xp.assign, target._array, result._array)
    mark_written(target, name)


def _save_target_instead(result: Tensor, target: Tensor) -> None:
    """A derivative that reads the result can read the target, which spares a copy and notices later writes."""
    node = result._node
    if isinstance(node, OpNode) and node.saved and (kept := node.saved[-1]) and kept.array is result._array:
        kept.array, kept.version = target._array, share(target)
        kept.count = kept.version.count


def _is_tracked(operand: Any) -> bool:
    if not isinstance(operand, TensorBase):
        return False
    catch_up(operand)
    return operand._node is not None and operand._node.tracked


def _check_fits(name: str, target: Tensor, result: Tensor) -> None:
    have, got = target._array, result._array
    remedy = "Use the out-of-place form, which makes a new tensor."
    if got.shape != have.shape:
        raise RuntimeError(explain(name, f"a result of shape {got.shape} does not fit into shape {have.shape}", remedy))
    if category(got.dtype) > category(have.dtype):
        raise RuntimeError(explain(name, f"a result of type {got.dtype} can't be cast to {have.dtype}", remedy))
    if result._backend is not target._backend:
        problem = f"a result on {result._backend.device} does not fit into a tensor on {target._backend.device}"
        raise RuntimeError(explain(name, problem, remedy))


def check_writable(name: str, target: Tensor, tracked: bool, mode: Mode) -> None:
    if target._view is not None and target._view.base._version is not target._version:
        target._view = None  # The base has other memory now.
    array, view = target._array, target._view
    problem, remedy = "", "Write to a .clone() of it."
    owner = view.base if view else target
    if not target._backend.is_writable(array):
        problem = "the tensor's memory is read-only"
    elif array.size and any(stride == 0 and size > 1 for stride, size in zip(array.strides, array.shape)):
        problem = "several elements of this expanded tensor share one memory location"
    elif view is not None and not view.with_grad and mode.grad and (tracked or _is_tracked(owner)):
        problem = "a view that was created in no_grad mode is being modified in place with grad mode enabled"
    elif tracked and isinstance(owner._node, Leaf) and owner._node.tracked:
        problem = (
            f"a {'view of a ' * bool(view)}leaf Variable that requires grad is being used in an in-place operation"
        )
        remedy = "To update a parameter, do it inside `with difftool.no_grad():`. Otherwise use the out-of-place form."
    elif tracked and view is not None and any(step.index is not None for step in view.step.path()):
        problem = "this view is one of several that a function returned, and such views cannot be modified in place"
    if problem:
        raise RuntimeError(explain(name, problem, remedy))
