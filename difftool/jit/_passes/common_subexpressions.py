"""Computes once what the program computes twice."""

from __future__ import annotations

from collections import ChainMap
from typing import Any

from .._aliasing import Aliases
from .._ir import Block, Node, Value, identity, map_values, substitution


def merge_common_subexpressions(body: Block) -> Block:
    aliases = Aliases(body)
    replaced: dict[Value, Value] = {}
    handed_out: set[Node] = set()

    def escapes(node: Node) -> bool:
        return node in handed_out or any(map(aliases.escapes, node.outputs))

    def visit(block: Block, earlier: ChainMap[Any, Node]) -> None:
        kept: dict[Node, None] = {}
        for node in block.nodes:
            for inner in node.blocks:
                visit(inner, ChainMap() if node.form == "grad_mode" else earlier.new_child())
            if node.form in ("call", "op") and not node.has_effect:
                node = node.rewritten(substitution(replaced))
                if all(map(aliases.is_stable, (*node.operands, *node.outputs))):
                    key = node.target, node.several, len(node.outputs), identity((node.args, node.options))
                    first = earlier.setdefault(key, node)
                    # Two results that the caller gets must not be one tensor, nor those of two turns of a loop.
                    if first is not node and not (escapes(node) and (escapes(first) or first not in kept)):
                        replaced.update(zip(node.outputs, first.outputs))
                        if escapes(node):
                            handed_out.add(first)
                        continue
            kept[node] = None
        block.nodes, block.results = list(kept), map_values(substitution(replaced), block.results)

    visit(body, ChainMap())
    return body.rewritten(substitution(replaced))
