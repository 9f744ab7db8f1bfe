"""`Function`, and the class of its `ctx`, under the module name that PyTorch gives them."""

from ._function import Function, FunctionCtx

__all__ = ["Function", "FunctionCtx"]
