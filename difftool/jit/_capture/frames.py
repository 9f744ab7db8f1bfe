"""The variables of a function that is being scripted, and how two branches' variables become one set again."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from types import FunctionType
from typing import Any

from .._ir import Node, Value, identity
from .builder import Located, is_data
from .source import Definition

EXIT, RESULT = "$exit", "$result"
"""A graph has no jumps. These two variables say which `return`, `break` or `continue` has run, and with what."""
SKIPPED = "$skipped"
"""Marks the branch that does nothing because one of those has run."""


class Exit(IntEnum):
    NONE = 0
    CONTINUE = 1
    BREAK = 2
    RETURN = 3
    RAISE = 4


@dataclass
class Unusable:
    """What a variable holds when no one value can stand for it."""

    reason: str


@dataclass
class Frame:
    """A variable holds a `Value` if it is known only at run time, and otherwise the Python object itself."""

    function: FunctionType
    definition: Definition
    outer: Frame | None = None
    """For a function that is defined inside a scripted one."""
    variables: dict[str, Any] = field(default_factory=lambda: {EXIT: 0, RESULT: None})

    @cached_property
    def local_names(self) -> frozenset[str]:
        return frozenset(assigned_names(ast.iter_child_nodes(self.definition)))


@dataclass
class Nested:
    """A `def` or a `lambda` inside a scripted function."""

    definition: Definition
    frame: Frame
    defaults: dict[str, Any]


@dataclass
class Method:
    function: Any
    subject: Any


@dataclass
class Member:
    """A method of something that is known only at run time, or of a constant such as a string."""

    subject: Any
    name: str


def walk_scope(statements: Iterable[ast.AST]) -> Iterator[ast.AST]:
    for part in statements:
        yield part
        if not isinstance(part, Definition | ast.ListComp | ast.GeneratorExp | ast.DictComp):
            yield from walk_scope(ast.iter_child_nodes(part))


def assigned_names(statements: Iterable[ast.AST]) -> list[str]:
    parts = walk_scope(statements)
    return list(
        dict.fromkeys(each.id for each in parts if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store))
    )


def merge_branches(node: Node, first: dict[str, Any], second: dict[str, Any]) -> dict[str, Any]:
    """The variables after an `if`. Each that differs between the branches becomes an output of the node."""
    merged = {}
    skipped = [_is_static(each[EXIT], Exit.CONTINUE) or SKIPPED in each for each in (first, second)]
    for name in dict.fromkeys([*first, *second]):
        if name == SKIPPED:
            continue
        # Nothing reads the variables of a branch that has left the function.
        gone = [_is_static(each[EXIT], Exit.RETURN if name[0] != "$" else Exit.RAISE) for each in (first, second)]
        pair = [each.get(name) for each in (first, second)]
        if any(name not in each and not skips for each, skips in zip((first, second), skipped)):
            merged[name] = Unusable("is set in only one branch of an `if`")
            continue
        for index, each in enumerate((first, second)):
            unset = name not in each or (name == RESULT and not _may_have_returned(each))
            if (gone[index] or unset) and pair[0] is not pair[1]:
                pair[index] = _filler(pair[1 - index])
                break
        merged[name] = merge_values(node, pair[0], pair[1], name)
    return merged


def merge_values(node: Node, first: Any, second: Any, name: str = "") -> Any:
    if first is second or (is_data((first, second)) and identity(first) == identity(second)):
        return first
    if type(first) is type(second) is tuple and len(first) == len(second):
        return tuple(merge_values(node, *pair) for pair in zip(first, second))
    if isinstance(first, Located) and isinstance(second, Located) and first.path == second.path:
        return first
    if not is_data((first, second)):
        unusable = next((each for each in (first, second) if isinstance(each, Unusable)), None)
        return unusable or Unusable("holds another function or module in each branch of an `if`")
    node.outputs.append(Value(name.lstrip("$")))
    for block, result in zip(node.blocks, (first, second)):
        block.results.append(result)
    return node.outputs[-1]


def _is_static(exit: Any, least: Exit) -> bool:
    return not isinstance(exit, Value) and exit >= least


def _may_have_returned(variables: dict[str, Any]) -> bool:
    return isinstance(variables[EXIT], Value) or variables[EXIT] == Exit.RETURN


def _filler(other: Any) -> Any:
    """Something for a branch whose value nobody reads, which leaves the other branch's constants constant."""
    if type(other) is tuple:
        return tuple(map(_filler, other))
    return None if isinstance(other, Value | list | dict) and is_data(other) else other
