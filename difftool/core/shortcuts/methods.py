"""Methods such as `x.tanh()` and `x + y` that are their op's shortcut themselves, which spares them two calls."""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import FunctionType
from typing import TYPE_CHECKING, Any, TypeAlias

from .forward import write_body
from .writing import define

if TYPE_CHECKING:
    from ..op import Op

Variants: TypeAlias = dict[tuple[int, ...], str]


class _QuickMethod:
    """Takes the place of a method that, on floats, does nothing but apply `op`. On first use it writes its successor.

    Args:
        parameters: The method's, among which `x0`, `x1` and so on are the op's inputs.
        variants: Where the tensors stand among the inputs, and code that returns None unless that is so. The first
            variant that fits is run, or else the method as it was.
    """

    def __init__(self, owner: type, name: str, op: Op, parameters: str, variants: Variants) -> None:
        self._owner, self._name, self._op, self._parameters, self._variants = owner, name, op, parameters, variants
        self._plain = getattr(owner, name)
        setattr(owner, name, self)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        method: Callable[..., Any] = self._plain
        for depth, (tensors, check) in reversed([*enumerate(self._variants.items(), 1)]):
            body, names = write_body(self._op, tensors)
            blocks = [each.replace("return None", f"return otherwise({self._parameters})") for each in (check, body)]
            names |= {"otherwise": method, "options": {}, "own_frames": depth}
            method = define("method", self._parameters, blocks, names)
        vars(functools.update_wrapper(method, self._plain))["_plain"] = self._plain
        setattr(self._owner, self._name, method)
        return method.__get__(instance, owner)


def as_written(member: Any) -> Any:
    """A class's member, or if it is a quick method, the one in the source that it stands for."""
    return vars(member).get("_plain", member) if isinstance(member, _QuickMethod | FunctionType) else member


def quicken_unary(owner: type, name: str, op: Op) -> None:
    _QuickMethod(owner, name, op, "x0", {(0,): ""})


def quicken_operator(owner: type, name: str, op: Op, *, reflected: bool = False) -> None:
    own, other = (1, 0) if reflected else (0, 1)
    variants: Variants = {
        (0, 1): f"if not isinstance(x{other}, TensorBase):\n    return None",
        (own,): f"if type(x{other}) is not float and type(x{other}) is not int:\n    return None",
    }
    _QuickMethod(owner, name, op, f"x{own}, x{other}", variants)


def quicken_layer(owner: type, op: Op) -> None:
    """For a module whose `forward(input)` applies `op` to the input, its matrix `weight`, and its `bias` or None."""
    read = """
        x0, x1, x2 = input, self.weight, self.bias
        if not (isinstance(x0, TensorBase) and isinstance(x1, TensorBase) and x1._array.ndim == 2 and {}):
            return None
    """
    variants: Variants = {(0, 1, 2): read.format("isinstance(x2, TensorBase)"), (0, 1): read.format("x2 is None")}
    _QuickMethod(owner, "forward", op, "self, input", variants)
