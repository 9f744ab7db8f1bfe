"""Which values may share memory, and which memory is written. Passes ask this before they move or merge a node."""

from __future__ import annotations

from collections.abc import Iterable

from ._ir import Block, Node, Value, values_in

OUTSIDE = Value("outside")
"""The caller's memory. Any two inputs may be views of one tensor, and an opaque call may reach them all."""


class Aliases:
    """Sorts a graph's values into families. Values of different families never share memory, unless both are inputs."""

    def __init__(self, body: Block) -> None:
        self._parent: dict[Value, Value] = {}
        nodes = list(body.walk())
        for node in nodes:
            self._join_within(node)
        self._outside = {self._family(value) for value in body.inputs}
        handed_on = [value for node in nodes if node.form == "opaque" for value in node.operands]
        self._escaping = {self._family(value) for value in (*values_in(body.results), *handed_on)} | self._outside
        self._named_in_writes = {self._family(value) for node in nodes for value in node.written}
        self._outside |= {self._family(value) for value in handed_on}  # One call may keep it for the next.
        self._written = {memory for node in nodes for memory in self.writes(node)}

    def memory(self, values: Iterable[Value]) -> set[Value]:
        families = map(self._family, values)
        return {OUTSIDE if family in self._outside else family for family in families}

    def writes(self, node: Node) -> set[Value]:
        nodes = list(node.walk())
        written = self.memory(value for each in nodes for value in each.written)
        return written | {OUTSIDE} if any(each.form == "opaque" for each in nodes) else written

    def is_stable(self, value: Value) -> bool:
        """Whether nothing in the graph can overwrite it."""
        return self.memory([value]).isdisjoint(self._written)

    def is_overwritten(self, value: Value) -> bool:
        """Whether the graph writes to it under one of its own names."""
        return self._family(value) in self._named_in_writes

    def escapes(self, value: Value) -> bool:
        """Whether the caller may get hold of its memory."""
        return self._family(value) in self._escaping

    def _join_within(self, node: Node) -> None:
        if node.form == "loop":
            (body,) = node.blocks
            self._join([body.inputs[0], node.args[0]])
            for carried in zip(node.outputs, node.args[2:], body.inputs[1:], body.results[1:]):
                self._join(carried)
        elif node.blocks:
            for merged in zip(node.outputs, *(block.results for block in node.blocks)):
                self._join(merged)
        elif not node.fresh:
            self._join([node.outputs, node.operands])

    def _join(self, tree: object) -> None:
        families = [self._family(value) for value in values_in(tree)]
        for family in families:
            if family is not families[0]:
                self._parent[family] = families[0]

    def _family(self, value: Value) -> Value:
        root = value
        while root in self._parent:
            root = self._parent[root]
        while value is not root:
            self._parent[value], value = root, self._parent[value]
        return root
