"""Tuned kernels for large arrays, by the name of the op that they serve.

A function in `FORWARD` takes the op's arrays and options. One in `BACKWARD` takes the names of the inputs that need a
gradient, the result's gradient and what the op's rules read; it gives gradients by name. Either may decline by giving
None, and then the reference runs. So they decline whatever is wrong too, and leave the reference to explain it.
"""

from collections.abc import Callable
from typing import Any

from .copying import assign
from .formulas import evaluate, update

__all__ = ["BACKWARD", "FORWARD", "assign", "evaluate", "update"]

FORWARD: dict[str, Callable[..., Any]] = {}
BACKWARD: dict[str, Callable[..., Any]] = {}
