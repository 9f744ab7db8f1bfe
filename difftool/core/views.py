"""Views: tensors that are windows on another's memory, and whose history must follow writes to it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from .donation import is_spent
from .modes import Mode, switched
from .tensor import TensorBase, share

if TYPE_CHECKING:
    from ..ops.tensor import Tensor
    from .op import Op


class Step:
    """One view op on the way from a base to a view."""

    __slots__ = ("before", "index", "op", "options")

    def __init__(self, before: Step | None, op: Op, options: dict[str, Any], index: int | None) -> None:
        self.before, self.op, self.options = before, op, options
        self.index = index  # Which result, for an op with several.

    def path(self) -> list[Step]:
        steps = [self]
        while steps[-1].before is not None:
            steps.append(steps[-1].before)
        return steps[::-1]

    def replay(self, tensor: Tensor) -> Tensor:
        """Take the same view of another tensor of the base's shape."""
        from .dispatch import apply  # Dispatch needs this module too.

        for step in self.path():
            result: Any = apply(step.op, tensor, **step.options)
            tensor = result if step.index is None else result[step.index]
        return tensor


class View:
    """How a view was taken from its base, which is never itself a view."""

    __slots__ = ("_base", "count", "step", "with_grad")

    def __init__(self, base: Tensor, step: Step, count: int, with_grad: bool) -> None:
        self._base, self.step = base, step
        self.count = count  # The version that the view's history describes.
        self.with_grad = with_grad  # False if it was taken under `no_grad`.

    @property
    def base(self) -> Tensor:
        base: Tensor = self._base.__dict__["_heir"] if is_spent(self._base) else self._base
        return base


def mark_view(op: Op, source: Tensor, options: dict[str, Any], results: Sequence[Tensor], mode: Mode) -> None:
    if op.may_copy and not source._backend.xp.may_share_memory(source._array, results[0]._array):
        return
    version, outer = share(source), source._view
    for index, result in enumerate(results):
        result._version = version
        if op.differentiable:  # `detach` shares the memory, and nothing else.
            step = Step(outer and outer.step, op, options, index if op.several else None)
            with_grad = mode.grad and (outer is None or outer.with_grad)
            result._view = View(outer.base if outer else source, step, version.count, with_grad)


def catch_up(tensor: TensorBase) -> None:
    """If the memory was written to, the base has a new history: take the view of it again."""
    view, version = tensor._view, tensor._version
    if view is None or version is None or view.count == version.count:
        return
    if view.base._version is not version:  # The base has other memory now.
        tensor._view = None
        return
    view.count = version.count
    base = view.base
    if base._tangents or (view.with_grad and base._node is not None and base._node.tracked):
        with switched(grad=view.with_grad, within="view", checkpointing=False):
            adopt(tensor, view.step.replay(base))


def adopt(tensor: TensorBase, source: TensorBase) -> None:
    """Give a tensor the history of `source`, which has the values that the tensor has now."""
    old, new = tensor._node, source._node
    if new is not None and new.tracked:
        if old is not None:
            new.label = old.label
            if old.hooks is not None and old.hooks.retained is not None:  # `retain_grad` is about the latest values.
                new.hooks = type(old.hooks)()
                new.hooks.retained, old.hooks.retained = old.hooks.retained, None
        tensor._node = new
    tensor._tangents = source._tangents
    tensor._recipe = None
