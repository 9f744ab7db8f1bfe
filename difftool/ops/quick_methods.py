"""The methods of `Tensor` that lessons call most, and that on floats do nothing but apply one op."""

from ..core.op import registry
from ..core.shortcuts.methods import quicken_operator, quicken_unary
from .tensor import Tensor

UNARY = {name: name for name in ("abs", "cos", "exp", "log", "neg", "relu", "sigmoid", "sin", "sqrt", "tanh")}
UNARY["__neg__"] = "neg"
OPERATORS = {"add": "add", "sub": "sub", "mul": "mul", "truediv": "div"}


def install() -> None:
    for name, key in UNARY.items():
        quicken_unary(Tensor, name, registry[key])
    for name, key in OPERATORS.items():
        quicken_operator(Tensor, f"__{name}__", registry[key])
        quicken_operator(Tensor, f"__r{name}__", registry[key], reflected=True)
