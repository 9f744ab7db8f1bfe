"""The other place that PyTorch code imports `Parameter` from."""

from ._parameter import Parameter

__all__ = ["Parameter"]
