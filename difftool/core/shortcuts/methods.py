"""Methods such as `x.tanh()` and `x + y` that are their op's shortcut themselves, which spares them two calls."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from .forward import write_body
from .writing import define

if TYPE_CHECKING:
    from ..op import Op


class QuickMethod:
    """Takes the place of a method that, on floats, does nothing but apply `op`. On first use it writes its successor.

    With `reflected`, the tensor is the op's second input.
    """

    def __init__(self, owner: type, name: str, op: Op, *, reflected: bool = False) -> None:
        self._owner, self._name, self._op, self._reflected = owner, name, op, reflected
        self._plain = getattr(owner, name)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        if len(self._op.inputs) == 1:
            method = self._write("x0", [0], "False", self._plain, 1)
        else:
            own = int(self._reflected)
            parameters, other = f"x{own}, x{1 - own}", f"x{1 - own}"
            with_number = self._write(parameters, [own], f"type({other}) not in (float, int)", self._plain, 2)
            method = self._write(parameters, [0, 1], f"not isinstance({other}, TensorBase)", with_number, 1)
        setattr(self._owner, self._name, functools.update_wrapper(method, self._plain))
        return method.__get__(instance, owner)

    def _write(
        self, parameters: str, tensors: Sequence[int], is_unfit: str, otherwise: Callable[..., Any], own_frames: int
    ) -> Callable[..., Any]:
        body, names = write_body(self._op, tensors)
        body = f"if {is_unfit}:\n    return None\n{body}".replace("return None", f"return otherwise({parameters})")
        return define(
            "method", parameters, [body], {**names, "otherwise": otherwise, "options": {}, "own_frames": own_frames}
        )
