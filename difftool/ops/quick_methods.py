"""The methods of `Tensor` that lessons call most, and that on floats do nothing but apply one op."""

from ..core.op import registry
from ..core.shortcuts.methods import QuickMethod
from .tensor import Tensor

OPS = {
    **{name: name for name in ("abs", "cos", "exp", "log", "neg", "relu", "sigmoid", "sin", "sqrt", "tanh")},
    **{f"__{name}__": name for name in ("add", "sub", "mul", "neg")},
    "__truediv__": "div",
}
REFLECTED_OPS = {"__radd__": "add", "__rsub__": "sub", "__rmul__": "mul", "__rtruediv__": "div"}


def install() -> None:
    for name, key in (OPS | REFLECTED_OPS).items():
        setattr(Tensor, name, QuickMethod(Tensor, name, registry[key], reflected=name in REFLECTED_OPS))
