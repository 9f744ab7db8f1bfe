"""Computes now what does not depend on the inputs, and keeps only the branch that a constant condition takes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ...core.modes import switched
from .._aliasing import Aliases
from .._ir import Block, Node, Value, leaves, map_values, substitution
from .._running.calls import run_node
from .._targets import is_plain_python, is_tensor

_MOST_ELEMENTS = 65_536
"""A larger tensor is made on each call, rather than held for as long as the plan lives."""


def fold_python(block: Block, known: dict[Value, Any], examples: Mapping[Value, Any]) -> Block:
    """Folds numbers, tuples and branches. `known` grows; `examples` stand for the values whose kind is certain."""
    nodes: list[Node] = []
    for node in block.nodes:
        node.args, node.options = map_values(substitution(known), (node.args, node.options))
        if node.form == "if" and not node.operands:
            taken = fold_python(node.blocks[0 if node.args[0] else 1], known, examples)
            nodes += taken.nodes
            for output, result in zip(node.outputs, taken.results):
                if _is_mutable(result):  # Every reader must see one and the same list.
                    nodes.append(Node("call", "operator.getitem", ((result,), 0), outputs=[output], source=node.source))
                else:
                    known[output] = result
        elif node.form != "call" or not _fold_call(node, known, examples):
            node.blocks = [fold_python(inner, known, examples) for inner in node.blocks]
            nodes.append(node)
    return Block(block.inputs, nodes, map_values(substitution(known), block.results))


def _is_mutable(tree: Any) -> bool:
    return isinstance(tree, list | dict) or (isinstance(tree, tuple) and any(map(_is_mutable, tree)))


def _fold_call(node: Node, known: dict[Value, Any], examples: Mapping[Value, Any]) -> bool:
    about_kind = node.target in ("attribute.ndim", "attribute.dtype", "attribute.device", "method.dim") or (
        node.target in ("operator.is", "operator.is_not", "python.isinstance") and len(node.operands) == 1
    )
    if about_kind:
        is_known = all(value in examples for value in node.operands)
    else:
        is_known = is_plain_python(node.target) and not node.operands
    if not is_known:
        return False
    try:
        results = run_node(node, examples)
    except Exception:  # It may stand in a branch that never runs.
        return False
    # A range or a zip stays a call: it can be used up.
    parts = (*results, *leaves(tuple(results)))
    if any(_is_mutable(each) or hasattr(each, "__next__") or isinstance(each, range) for each in parts):
        return False
    known.update(zip(node.outputs, results))
    return True


def fold_constants(body: Block) -> Block:
    """Folds tensors, unless the program writes to them or hands them out."""
    aliases = Aliases(body)
    known: dict[Value, Any] = {}
    for block in body.nested():
        nodes: list[Node] = []
        for node in block.nodes:
            if node.form == "constant":
                known[node.outputs[0]] = node.payload
            elif (results := _constant_results(node, known, aliases)) is not None:
                known.update(zip(node.outputs, results))
                nodes += [
                    Node("constant", "constant", outputs=[output], payload=result, source=node.source, fresh=True)
                    for output, result in zip(node.outputs, results)
                ]
                continue
            nodes.append(node)
        block.nodes = nodes
    return body


def _constant_results(node: Node, known: Mapping[Value, Any], aliases: Aliases) -> list[Any] | None:
    if node.form not in ("call", "op") or node.has_effect or not all(value in known for value in node.operands):
        return None
    for value in node.outputs:
        if not value.kind or value.kind.tracked or aliases.escapes(value) or not aliases.is_stable(value):
            return None
    try:
        with switched(within="function", levels=()):
            results = run_node(node, known)
    except Exception:  # As above.
        return None
    return results if all(is_tensor(each) and each.numel() <= _MOST_ELEMENTS for each in results) else None
