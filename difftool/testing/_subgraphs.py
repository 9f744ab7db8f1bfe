"""Checking what the JIT made of a function."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import Any


def assert_autodiff_node(graph: Any, ops: str | Sequence[str], should_autodiff_node: bool = True) -> None:
    """Assert that these ops are in autodiff subgraphs of a graph from `graph_for`. Name an op once for each use.

    With `should_autodiff_node=False`, assert that none of them is. A failure says where each op went instead.

    >>> import difftool as dt
    >>> f = dt.jit.trace(lambda x: (x * x).tanh(), dt.ones(2))
    >>> with dt.jit.disable_autodiff_subgraph_inlining():
    ...     assert_autodiff_node(f.graph_for(dt.ones(2, requires_grad=True)), ["mul", "tanh"])
    """
    if not hasattr(graph, "subgraphs"):
        raise TypeError(f"assert_autodiff_node: expected a graph from f.graph_for(...), not {type(graph).__name__}")
    wanted = Counter([ops] if isinstance(ops, str) else ops)
    if not wanted:
        raise ValueError("assert_autodiff_node: name at least one op")
    inside = Counter(op for subgraph in graph.subgraphs for op in subgraph.ops)
    wrong = wanted - inside if should_autodiff_node else wanted & inside
    if wrong:
        headline = (
            f"expected {list(wanted.elements())} {'in' if should_autodiff_node else 'outside'} autodiff subgraphs"
        )
        places = [f"  {op}: {'; '.join(_whereabouts(graph, op))}" for op in wrong]
        raise AssertionError("\n".join([f"{headline}, but:", *places, "", str(graph)]))


def _names(node: Any) -> list[str]:
    if node.form == "group":
        return list(node.payload.ops)
    return [step.name for step in node.steps] if node.steps else [node.name]


def _count(graph: Any, op: str) -> int:
    return sum(_names(node).count(op) for node in graph.body.walk())


def _whereabouts(graph: Any, op: str) -> list[str]:
    places = []
    grouped = graph.stages.get("subgraphs")
    inlined = {
        node.source for group in (grouped.groups if grouped else ()) for node in group.calls.nodes if op in _names(node)
    }
    for node in graph.body.walk():
        if op not in _names(node):
            continue
        if node.form == "group" and node.payload.differentiable:
            places.append(f"{_names(node).count(op)} in subgraph {graph.subgraphs.index(node.payload)}")
        elif node.form == "group":
            places.append("in a group that needs no gradient: no input of it requires grad, or grad mode is off")
        elif not graph.stages:
            places.append("in a graph that has not been optimized: use graph_for")
        elif node.steps is None:
            places.append(
                f"outside ({node.source}), as it cannot join one: it writes, is random or opaque, "
                "has no derivative, converts its operands or depends on sizes"
            )
        elif node.source in inlined:
            places.append(
                f"outside ({node.source}), as its subgraph was inlined: see disable_autodiff_subgraph_inlining"
            )
        else:
            places.append(
                f"outside ({node.source}), as it has too few neighbours to group with, or is a view that is handed out"
            )
    stages = list(graph.stages.items())
    places += [
        f"{lost} removed by the pass {name!r}"
        for (_, before), (name, after) in pairwise(stages)
        if (lost := _count(before, op) - _count(after, op)) > 0
    ]
    return places or ["not in the graph at all"]
