"""Lets an element-wise step write into an operand that nothing will read again."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from typing import TypeVar

from .._ir import Block, Node, Subgraph, Value, values_in
from .subgraphs import replace_subgraphs

AnyBlock = TypeVar("AnyBlock", bound=Block)


def reuse_buffers(body: Block) -> Block:
    def change(subgraph: Subgraph) -> Subgraph:
        if not subgraph.large:  # Small arrays come quicker from NumPy.
            return subgraph
        backward = subgraph.backward and with_spares(subgraph.backward)
        return replace(subgraph, forward=with_spares(subgraph.forward, subgraph.saved), backward=backward)

    return replace_subgraphs(body, change)


def with_spares(block: AnyBlock, saved: Collection[Value] = ()) -> AnyBlock:
    """Only memory that the block itself made is given away, and only after the last read of every view of it."""
    owners: dict[Value, set[Value]] = {}  # For each value, those made here whose memory it may be a window on.
    own: set[Value] = set()
    last_read: dict[Value, int] = {}

    def read(values: Collection[Value], time: int) -> None:
        last_read.update({owner: time for value in values for owner in owners.get(value, ())})

    for time, node in enumerate(block.nodes):
        read(node.operands, time)
        if node.form in ("formula", "zeros") or (node.form == "op" and node.op.kind != "view"):
            own.update(node.outputs)
            owners.update({value: {value} for value in node.outputs})
        else:
            behind = {owner for value in node.operands for owner in owners.get(value, ())}
            owners.update(dict.fromkeys(node.outputs, behind))
    read([*saved, *values_in(block.results)], len(block.nodes))

    def spare(node: Node, time: int) -> Value | None:
        if not (node.form == "formula" or (node.form == "op" and node.op.formula)):
            return None
        result = node.outputs[-1].kind
        dying = (value for value in node.operands if value in own and last_read[value] == time)
        return next((value for value in dying if value.kind and result and value.kind[:2] == result[:2]), None)

    return replace(block, nodes=[replace(node, spare=spare(node, time)) for time, node in enumerate(block.nodes)])
