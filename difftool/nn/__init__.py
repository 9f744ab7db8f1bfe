"""Modules: layers, losses, and the containers that make models of them."""

from . import init
from ._containers import ModuleDict, ModuleList, ParameterDict, ParameterList, Sequential
from ._linear import Flatten, Identity, Linear, Unflatten
from ._module import Module
from ._parameter import Parameter

__all__ = [
    "Flatten",
    "Identity",
    "Linear",
    "Module",
    "ModuleDict",
    "ModuleList",
    "Parameter",
    "ParameterDict",
    "ParameterList",
    "Sequential",
    "Unflatten",
    "init",
]
