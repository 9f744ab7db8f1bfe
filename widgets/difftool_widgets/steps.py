"""Divides a recording's events into the steps that a student takes: one op forward, or one op backward."""

from collections.abc import Iterator
from typing import Literal, NamedTuple, TypeAlias

from difftool.observe.recording import Event
from difftool_widgets.wording import Nodes

StepKind: TypeAlias = Literal["start", "forward", "backward", "deposit", "release", "free"]


class Step(NamedTuple):
    """`events[start:stop]`, which are about `node`. A `deposit` adds finished gradients to `.grad`."""

    kind: StepKind
    node: int
    start: int
    stop: int


def split_into_steps(events: list[Event], nodes: Nodes) -> list[Step]:
    """The first step is always a `start`, when only the leaves exist."""
    beginnings = list(_beginnings(events, nodes))
    stops = [start for _, _, start in beginnings[1:]] + [len(events)]
    return [Step(*beginning, stop) for beginning, stop in zip(beginnings, stops)]


def _beginnings(events: list[Event], nodes: Nodes) -> Iterator[tuple[StepKind, int, int]]:
    current: StepKind = "start"
    yield current, -1, 0
    for position, event in enumerate(events):
        kind: StepKind | None = None
        if event.kind == "create":
            if event.backward_pass is None and nodes[event.node].op not in ("leaf", "output"):
                kind = "forward"
        elif event.kind == "backward":
            if nodes[event.node].op != "leaf":
                kind = "backward"
        elif event.kind == "accumulate":
            if event.edge is None and current != "deposit":
                kind = "deposit"
        elif event.kind == "release":
            if event.reason != "consumed" and current != "release":
                kind = "release"
        elif event.kind == "free" and current != "free" and event.backward_pass is None and nodes[event.node].tracked:
            kind = "free"
        if kind:
            current = kind
            yield kind, event.node, position
