"""Groups the ops that have declared derivatives into subgraphs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import replace

from .._aliasing import Aliases
from .._ir import Block, Node, Subgraph, Value, map_values, substitution, values_in
from .dead_code import remove_dead_code
from .merging import Cluster, merge

FEWEST_OPS = 2


def create_subgraphs(body: Block, inlining: bool, large: bool) -> Block:
    aliases = Aliases(body)
    for block in body.nested():
        clusters = merge([_cluster(node, aliases) for node in block.nodes], lambda *_: True)
        clusters = _with_snapshots(clusters, block.nodes, aliases)
        readers = Counter(value for cluster in clusters for node in cluster.nodes for value in node.uses())
        readers.update(values_in(block.results))
        block.nodes = []
        for cluster in clusters:
            grouped = cluster.joins and _grouped(cluster.nodes, readers, aliases, large)
            enough = grouped and len(grouped[0].payload.ops) >= (FEWEST_OPS if inlining else 1)
            block.nodes += grouped if grouped and enough else cluster.nodes
    return body


def replace_subgraphs(body: Block, change: Callable[[Subgraph], Subgraph]) -> Block:
    for node in body.walk():
        if node.form == "group":
            node.payload = change(node.payload)
    return body


def _is_view(node: Node) -> bool:
    assert node.steps is not None
    made = {value for step in node.steps if step.op.kind != "view" for value in step.outputs}
    return not made.issuperset(node.outputs)


def _cluster(node: Node, aliases: Aliases) -> Cluster:
    cluster = Cluster.of(node, node.steps is not None)
    cluster.reads, cluster.writes = aliases.memory(cluster.used), aliases.writes(node)
    cluster.ordered = any(each.ordered for each in node.walk())
    cluster.opaque = node.form == "opaque"
    cluster.can_read_copies = cluster.joins and not _is_view(node)
    return cluster


def _with_snapshots(clusters: list[Cluster], original: list[Node], aliases: Aliases) -> list[Cluster]:
    """A node that has moved past an opaque call reads copies of whatever that call might overwrite."""
    places = {node: place for place, node in enumerate(original)}
    arranged: list[Cluster] = []
    for index, cluster in enumerate(clusters):
        if cluster.opaque:
            call, later = cluster.nodes[0], clusters[index + 1 :]
            not_yet_made = set().union(*(each.made for each in later))
            copies: dict[Value, Value] = {}
            for nodes in (each.nodes for each in later):
                for position, node in enumerate(nodes):
                    if places[node] < places[call]:
                        for value in node.operands:
                            if value.kind and value not in not_yet_made and aliases.memory([value]) & cluster.writes:
                                copies.setdefault(value, replace(value))
                        nodes[position] = node.rewritten(substitution(copies))
                        places[nodes[position]] = places[node]
            for value, copy in copies.items():
                arranged.append(
                    Cluster([Node("call", "jit.snapshot", (value,), {}, [copy], source=call.source)], False)
                )
        arranged.append(cluster)
    return arranged


def _grouped(nodes: list[Node], readers: Counter[Value], aliases: Aliases, large: bool) -> list[Node]:
    """The group's node, then the views that had to leave it. Empty if nothing is left."""
    inside = Counter(value for node in nodes for value in node.uses())
    wanted = {value for node in nodes for value in node.outputs if readers[value] > inside[value]}
    # A result that aliases an input or another result is taken outside, where the engine tracks views.
    leaving: list[Node] = []
    for node in reversed(nodes):
        if _is_view(node) and not wanted.isdisjoint(node.outputs):
            leaving.insert(0, node)
            wanted = wanted.difference(node.outputs).union(node.operands)
    results = [value for node in nodes for value in node.outputs if value in wanted]
    twins = {value: replace(value) for node in leaving for value in node.outputs}
    calls = remove_dead_code(Block([], [node.rewritten(substitution(twins)) for node in nodes], results))
    if not calls.nodes:
        return []
    calls.inputs = calls.uses()
    steps = _as_ops(calls)
    copied = frozenset(filter(aliases.is_overwritten, (*calls.inputs, *results)))
    subgraph = Subgraph(calls, steps, steps, copied=copied, large=large)
    source = calls.nodes[-1].source
    return [Node("group", "group", tuple(calls.inputs), {}, results, True, payload=subgraph, source=source), *leaving]


def _as_ops(calls: Block) -> Block:
    same: dict[Value, Value] = {}
    steps = []
    for node in calls.nodes:
        if not node.steps:  # Such as `.float()` of floats.
            same[node.outputs[0]] = map_values(substitution(same), node.operands[0])
        steps += [step.rewritten(substitution(same)) for step in node.steps or ()]
    return remove_dead_code(Block(calls.inputs, steps, calls.results))
