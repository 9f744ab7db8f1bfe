"""Graphs as text."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from ._ir import Block, Graph, Node, Subgraph, Value, map_leaves

_BLOCK_TITLES = {"if": ("then", "else"), "loop": ("body",), "grad_mode": ("body",)}


class _Text(str):
    __repr__ = str.__str__


class Names:
    """Gives each value one name: the user's variable if it had one, and otherwise a number."""

    def __init__(self) -> None:
        self._names: dict[Value, str] = {}
        self._counts: Counter[str] = Counter()

    def __getitem__(self, value: Value) -> str:
        if value not in self._names:
            self._counts[value.name] += 1
            count = self._counts[value.name]
            self._names[value] = f"%{value.name}.{count}" if value.name and count > 1 else f"%{value.name or count}"
        return self._names[value]

    def text(self, tree: Any) -> str:
        def show(leaf: Any) -> _Text:
            if isinstance(leaf, Value):
                return _Text(self[leaf])
            return _Text(leaf if isinstance(leaf, np.generic | np.dtype) else repr(leaf))

        return repr(map_leaves(show, tree))

    def declared(self, values: Iterable[Value]) -> str:
        return ", ".join(f"{self[value]}: {kind_text(value)}" if value.kind else self[value] for value in values)


def kind_text(value: Value) -> str:
    """Such as `float32[*, *] grad`: a star for each axis, since sizes are read at run time."""
    if value.kind is None:
        return ""
    dtype, ndim, backend, tracked = value.kind
    where = "" if str(backend.device) == "cpu" else f" on {backend.device}"
    return f"{dtype}[{', '.join('*' * ndim)}]{where}{' grad' * tracked}"


def group_names(graph: Graph) -> dict[Subgraph, str]:
    """Subgraphs go by their places in `graph.subgraphs`."""
    plain = [group for group in graph.groups if not group.differentiable]
    kinds = {"subgraph": graph.subgraphs, "group": plain}
    return {group: f"{kind}_{number}" for kind, groups in kinds.items() for number, group in enumerate(groups)}


def node_text(node: Node, names: Names, title: str = "") -> str:
    arguments = [*map(names.text, node.args), *(f"{key}={names.text(each)}" for key, each in node.options.items())]
    if node.form == "constant":
        arguments = [" ".join(str(node.payload.tolist()).split()) if node.payload.numel() <= 6 else "..."]
    call = f"{title or ('opaque ' * (node.form == 'opaque') + node.name)}({', '.join(arguments)})"
    reuse = f"  # into the buffer of {names[node.spare]}" if node.spare else ""
    return (f"{names.declared(node.outputs)} = {call}" if node.outputs else call) + reuse


def block_lines(title: str, block: Block, names: Names, groups: dict[Subgraph, str]) -> Iterator[str]:
    yield f"{title}({names.declared(block.inputs)}):" if block.inputs else f"{title}:"
    for node in block.nodes:
        yield "  " + node_text(node, names, groups[node.payload] if node.form == "group" else "")
        for inner_title, inner in zip(_BLOCK_TITLES.get(node.form, ()), node.blocks):
            yield from ("    " + line for line in block_lines(inner_title, inner, names, groups))
    yield f"  return {', '.join(map(names.text, block.results))}".rstrip()


def graph_text(graph: Graph) -> str:
    names, groups = Names(), group_names(graph)
    lines = list(block_lines(f"graph {graph.name}", graph.body, names, groups))
    for group, title in groups.items():
        lines += ["", *block_lines(title, group.forward, names, groups)]
        if group.backward is not None:
            lines.append(f"  saves {', '.join(names[value] for value in group.saved) or 'nothing'}")
            lines += ["  " + line for line in block_lines("backward", group.backward, names, groups)]
    return "\n".join(lines)
