"""Groups the ops that have declared derivatives into subgraphs."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import accumulate

from .._aliasing import OUTSIDE, Aliases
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
            grouped = _grouped(cluster.nodes, readers, aliases, large) if cluster.joins else []
            is_enough = grouped and len(grouped[0].payload.ops) >= (FEWEST_OPS if inlining else 1)
            block.nodes += grouped if is_enough else cluster.nodes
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
    """A node that has moved past an opaque call reads copies of whatever that call might overwrite.

    Opaque calls keep their order, so a place in the block is known by how many of them come before it.
    """
    stood_at = dict(zip(original, accumulate(int(node.form == "opaque") for node in original)))
    made_at: dict[Value, int] = {}
    copies: list[dict[Value, Value]] = []  # For each opaque call so far, those to take just before it.
    for cluster in clusters:
        if cluster.opaque:
            copies.append({})
        nodes: deque[Node] = deque()
        for node in cluster.nodes:
            own = {}
            for value in node.operands if stood_at[node] < len(copies) else ():
                first_passed = max(stood_at[node], made_at.get(value, 0))
                if first_passed < len(copies) and value.kind and OUTSIDE in aliases.memory([value]):
                    own[value] = copies[first_passed].setdefault(value, replace(value))
            nodes.append(node.rewritten(substitution(own)) if own else node)
            made_at.update(dict.fromkeys(node.outputs, len(copies)))
        cluster.nodes = nodes

    arranged, remaining = [], iter(copies)
    for cluster in clusters:
        for value, copy in next(remaining).items() if cluster.opaque else ():
            snapshot = Node("call", "jit.snapshot", (value,), {}, [copy], source=cluster.nodes[0].source)
            arranged.append(Cluster.of(snapshot, joins=False))
        arranged.append(cluster)
    return arranged


def _grouped(nodes: Sequence[Node], readers: Counter[Value], aliases: Aliases, large: bool) -> list[Node]:
    """The group's node, then the views that had to leave it. Empty if nothing is left."""
    inside = Counter(value for node in nodes for value in node.uses())
    wanted = {value for node in nodes for value in node.outputs if readers[value] > inside[value]}
    # A result that aliases an input or another result is taken outside, where the engine tracks views.
    leaving: list[Node] = []
    for node in reversed(nodes):
        if _is_view(node) and not wanted.isdisjoint(node.outputs):
            leaving.append(node)
            wanted.difference_update(node.outputs)
            wanted.update(node.operands)
    leaving.reverse()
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
