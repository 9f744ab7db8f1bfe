"""Gathers producers into their consumers, as far as the order of a block allows. Subgraphs and kernels both use it."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

from .._ir import Node, Value

_REACH = 64
"""How many clusters a producer may move past. With no limit, planning would take time quadratic in the length."""


@dataclass(eq=False)
class Cluster:
    """Nodes that stay together."""

    nodes: deque[Node]
    joins: bool
    made: set[Value] = field(default_factory=set)
    used: set[Value] = field(default_factory=set)
    reads: set[Value] = field(default_factory=set)
    writes: set[Value] = field(default_factory=set)
    ordered: bool = False
    opaque: bool = False
    can_read_copies: bool = False
    """Then it may pass an opaque call, which might write to what it reads: it is given copies from before."""

    @classmethod
    def of(cls, node: Node, joins: bool) -> Cluster:
        return cls(deque([node]), joins, set(node.outputs), set(node.uses()))

    def must_precede(self, later: Cluster) -> bool:
        return (
            not self.made.isdisjoint(later.used)
            or (self.ordered and later.ordered)
            or not (self.writes.isdisjoint(later.reads) and self.writes.isdisjoint(later.writes))
            or not (self.reads.isdisjoint(later.writes) or (self.can_read_copies and later.opaque))
        )

    def absorb(self, other: Cluster) -> None:
        """Take on the constraints of another."""
        self.made |= other.made
        self.used |= other.used
        self.reads |= other.reads
        self.writes |= other.writes
        self.ordered |= other.ordered
        self.can_read_copies &= other.can_read_copies


def merge(clusters: list[Cluster], fit: Callable[[Cluster, Cluster], bool]) -> list[Cluster]:
    """Scan backwards, absorbing each cluster's producers, until nothing changes.

    Every other scan goes forwards, which gathers all the consumers of one producer at once.
    """
    count, step = -1, -1
    while count != len(clusters):
        count = len(clusters)
        position = count - 1 if step < 0 else 0
        while 0 <= position < len(clusters):
            position = _absorb_producers(clusters, position, fit) + step
        step = -step
    return clusters


def _absorb_producers(clusters: list[Cluster], position: int, fit: Callable[[Cluster, Cluster], bool]) -> int:
    """Gives the new place of the cluster at `position`."""
    start = position - 1
    while clusters[position].joins and start >= 0 and position - start <= _REACH:
        producer, consumer = clusters[start], clusters[position]
        if producer.joins and not producer.made.isdisjoint(consumer.used) and fit(producer, consumer):
            position = _move_down(clusters, start, position)
        start -= 1
    return position


def _move_down(clusters: list[Cluster], start: int, end: int) -> int:
    """Join the cluster at `start` to that at `end`, if nothing has to stand between. Gives the latter's new place."""
    producer, consumer = clusters[start], clusters[end]
    dragged = Cluster(deque(), False, can_read_copies=True)  # All that has to follow the producer.
    before, after = [], []
    for cluster in clusters[start + 1 : end]:
        if producer.must_precede(cluster) or dragged.must_precede(cluster):
            if cluster.must_precede(consumer):
                return end
            dragged.absorb(cluster)
            after.append(cluster)
        else:
            before.append(cluster)
    clusters[start : end + 1] = [*before, _joined(producer, consumer), *after]
    return start + len(before)


def _joined(producer: Cluster, consumer: Cluster) -> Cluster:
    """The larger takes in the smaller, so that a long cluster is not copied again and again."""
    if len(producer.nodes) > len(consumer.nodes):
        producer.absorb(consumer)
        producer.nodes.extend(consumer.nodes)
        return producer
    consumer.absorb(producer)
    consumer.nodes.extendleft(reversed(producer.nodes))
    return consumer
