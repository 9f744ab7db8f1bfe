"""Making a trial of the user's own function or module, in a way that leaves no trace on it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import difftool

from ..backends.cpu import compile_clock
from ..core.backward import sorted_graph
from ..core.modes import current, enable_grad
from ..core.node import next_id
from ..core.observer import Observer
from ..core.op import Op
from ..core.source import explain
from ..nn import Module
from ..observe.running import stand_in, state_restored, tensors_in
from ._trial import Trial


class _ModuleFinder(Observer):
    """Notices the modules that a function calls, in time to copy their buffers."""

    def __init__(self) -> None:
        self.modules: dict[int, Module] = {}
        self._mode = current.mode
        self._buffers: list[tuple[Any, Any]] = []

    def op_started(self, op: Op, inputs: Sequence[Any]) -> None:
        scope = self._mode.scope if current.mode is self._mode else None
        while scope is not None:
            module = scope.owner and scope.owner()
            if isinstance(module, Module) and id(module) not in self.modules:
                self.modules[id(module)] = module
                self._buffers += [(each, each._backend.xp.copy(each._array)) for each in module.buffers(recurse=False)]
            scope = scope.outer

    def __exit__(self, *error: object) -> None:
        self.stop()
        for buffer, values in reversed(self._buffers):
            if buffer._backend.is_writable(buffer._array) and 0 not in buffer._array.strides:
                buffer._backend.xp.assign(buffer._array, values)


def name_of(subject: Any) -> str:
    name = getattr(subject, "__name__", type(subject).__name__)
    return "function" if name == "<lambda>" else str(name)


@contextmanager
def trial_of(caller: str, subject: Callable[..., Any], inputs: Sequence[Any]) -> Iterator[Trial]:
    """Afterwards gradients, buffers, modes and the inputs are as they were."""
    if not callable(subject):
        remedy = f"Write difftool.bench.{caller}(model, x), not {caller}(model(x))."
        raise TypeError(explain(caller, f"expected a function or a module, not {type(subject).__name__}", remedy))
    if type(subject).__module__.startswith("torch.") or any(type(x).__module__ == "torch" for x in inputs):
        raise TypeError(explain(caller, "expected difftool's modules and tensors, but these are PyTorch's"))
    given, first_id, compiled = stand_in(tuple(inputs), {}), next_id(), compile_clock.seconds
    with ExitStack() as stack:
        modules = {id(part): part for part in subject.modules()} if isinstance(subject, Module) else {}
        for part in modules.values():
            stack.enter_context(state_restored(part))
        with _ModuleFinder() as finder, enable_grad():
            root = _root(caller, subject(*given))
            if root is None:  # No parameters, so the gradients wanted must be those of the inputs.
                for tensor in tensors_in(given):
                    tensor.requires_grad_(tensor.dtype.is_floating_point)
                root = _root(caller, subject(*given))
        for key in finder.modules.keys() - modules.keys():
            modules[key] = finder.modules[key]
            stack.enter_context(state_restored(modules[key]))

        # A graph from before, such as that of a kept hidden state, must stay usable and show the numbers that it did.
        order = [] if root is None else sorted_graph([root._node])
        retain_graph = any(node.id < first_id for node in order)
        for older in {each for node in order for each in (node, *node.parents) if each.id < first_id}:
            stack.callback(setattr, older, "grad", older.grad)
        del root, order

        # A model that is training may have layers that were frozen on purpose.
        is_resting = isinstance(subject, Module) and not subject.training
        modes = [(part, part.training or is_resting) for part in modules.values()]

        def set_training(training: bool) -> None:
            for part, when_training in modes:
                part.training = training and when_training

        def prepare_backward(result: Any) -> Callable[[], Any] | None:
            root = _root(caller, result)
            if root is None:
                return None
            seed = difftool.ones_like(root)
            return lambda: difftool.gradients(root, seed, retain_graph=retain_graph)

        def call() -> Any:
            return subject(*given)

        trial = Trial(name_of(subject), "difftool", difftool, call, call, prepare_backward, set_training)
        trial.compile_seconds = compile_clock.seconds - compiled
        yield trial


def _root(caller: str, result: Any) -> Any:
    """The tensor that backward starts from. None if no gradient can flow."""
    tensors = list(tensors_in(result))
    if not tensors:
        problem = f"the result is {type(result).__name__}, with no tensor in it"
        raise TypeError(explain(caller, problem, "Return a tensor, or a tuple, list or dict of them."))
    tracked = [tensor for tensor in tensors if tensor.requires_grad]
    if len(tracked) > 1:
        return sum(tensor.sum().to(tracked[0].device) for tensor in tracked)
    return tracked[0] if tracked else None
