"""Handing a traced program to Numba, as the body of a `cfunc`."""

from typing import Any

import llvmlite.binding
import numba
from llvmlite import ir
from numba.extending import intrinsic

_texts: dict[str, str] = {}


def _type_call(typing_context: Any, name: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    if not isinstance(name, numba.types.StringLiteral):
        return None

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        module = llvmlite.binding.parse_assembly(_texts[name.literal_value])
        module.triple, module.data_layout = builder.module.triple, builder.module.data_layout
        context.active_code_library.add_llvm_module(module)
        kind = ir.FunctionType(ir.VoidType(), [ir.IntType(64)] * 4)
        builder.call(ir.Function(builder.module, kind, name.literal_value), arguments[1:])
        return context.get_dummy_value()

    return numba.void(name, a, b, c, d), generate


_call: Any = intrinsic(prefer_literal=True)(_type_call)


def build(name: str, text: str, *, cache: bool) -> Any:
    """Compile the LLVM function `name`, or load it from Numba's cache. The name must be a hash of the text."""

    def entry(a: int, b: int, c: int, d: int) -> None:
        _call(name, a, b, c, d)

    entry.__qualname__ = name  # So each kernel has its own files in the cache, and processes never mix them up.
    _texts[name] = text
    try:
        return numba.cfunc(numba.void(*[numba.int64] * 4), cache=cache)(entry)
    finally:
        del _texts[name]
