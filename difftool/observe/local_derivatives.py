"""An element-wise op's local derivative: the formula of its gradient, at `grad` = 1."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from difftool.backends.devices import backend_for
from difftool.backends.namespace import Array
from difftool.core.node import OpNode


def local_derivative(node: OpNode, position: int, operands: Sequence[Any], out: Any) -> Array | None:
    """`operands` and `out` are host arrays or numbers. None if the formula reads one that is None."""
    op = node.op
    formula = op.derivatives.get(op.input_name(position))
    if formula is None:
        return None
    given = []
    for name in formula.inputs:
        if name == "grad":
            given.append(np.ones(node.shape, node.dtype))
            continue
        value = out if name == "out" else operands[op.inputs.index(name)]
        if value is None:
            return None
        with np.errstate(over="ignore"):
            given.append(np.asarray(value, None if name in op.exempt else node.dtype))
    return backend_for("cpu").evaluate(formula, given)[0]
