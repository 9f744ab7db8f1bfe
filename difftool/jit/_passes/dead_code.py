"""Removes what no result and no side effect depends on."""

from __future__ import annotations

from .._ir import Block, Node, Value, values_in


def remove_dead_code(body: Block) -> Block:
    live: set[Value] = set()
    size = -1
    while size != len(live):  # A loop makes values live that stand after their readers.
        size = len(live)
        live.update(values_in(body.results))
        _mark(body, live)
    _sweep(body, live)
    return body


def _is_needed(node: Node, live: set[Value]) -> bool:
    return not live.isdisjoint(node.outputs) or node.has_effect


def _live_outputs(node: Node, live: set[Value]) -> list[int]:
    inside = node.blocks[0].inputs[1:] if node.form == "loop" else node.outputs
    return [index for index, pair in enumerate(zip(node.outputs, inside)) if not live.isdisjoint(pair)]


def _narrow(items: list[object], fixed: int, kept: list[int]) -> list[object]:
    return [*items[:fixed], *(items[fixed + index] for index in kept)]


def _mark(block: Block, live: set[Value]) -> None:
    for node in reversed(block.nodes):
        if not _is_needed(node, live):
            continue
        kept, is_loop = _live_outputs(node, live), node.form == "loop"
        live.update(values_in(_narrow(list(node.args), 2, kept)) if is_loop else node.operands)
        for inner in node.blocks:
            live.update(values_in(_narrow(inner.results, is_loop, kept)))
            _mark(inner, live)


def _sweep(block: Block, live: set[Value]) -> None:
    block.nodes = [node for node in block.nodes if _is_needed(node, live)]
    for node in block.nodes:
        if not node.blocks:
            continue
        kept, is_loop = _live_outputs(node, live), node.form == "loop"
        node.outputs = [node.outputs[index] for index in kept]
        for inner in node.blocks:
            inner.results = _narrow(inner.results, is_loop, kept)
            _sweep(inner, live)
            if is_loop:
                node.args = tuple(_narrow(list(node.args), 2, kept))
                inner.inputs = [inner.inputs[0], *(inner.inputs[1 + index] for index in kept)]
