"""Functions that are compiled once and called, where plain Python would repeat their instructions at every use."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from .pointers import Pointer
from .program import program, statement
from .values import Value, unify

Function = TypeVar("Function", bound=Callable[..., None])


def subroutine(function: Function) -> Function:
    """Positional arguments are pointers, numbers, None, or named tuples of those. Keywords are constants."""

    @functools.wraps(function)
    def call(*arguments: Any, **constants: Any) -> None:
        given: list[str] = []
        parameters: list[str] = []

        def parameter(argument: Any) -> Any:
            if argument is None:
                return None
            if isinstance(argument, tuple):
                return type(argument)(*map(parameter, argument))
            name = f"%p{len(parameters)}"
            if isinstance(argument, Pointer):
                given.append(f"ptr {argument.name}")
                parameters.append(f"ptr {name}")
                return Pointer(name, argument.element)
            (value,) = unify(argument)
            given.append(str(value))
            parameters.append(f"{value.type} {name}")
            return Value(value.type, name)

        inside = [parameter(argument) for argument in arguments]
        key = function, *parameters, *[argument is None for argument in arguments], *constants.values()
        name = program().define(key, parameters, lambda: function(*inside, **constants))
        statement(f"call void @{name}({', '.join(given)})")

    return cast(Function, call)
