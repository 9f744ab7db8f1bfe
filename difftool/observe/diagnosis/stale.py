"""Gradients added onto those that an update has already used."""

from collections.abc import Iterator

from difftool.observe.diagnosis.wording import name_of, place_of
from difftool.observe.recording import Finding, Recording
from difftool.observe.values import norm_of


def find_stale(recording: Recording) -> Iterator[Finding]:
    originals = recording.originals()
    stepped_at: dict[int, list[int]] = {}
    for step in recording.steps:
        stepped_at.setdefault(step.position, []).extend(step.parameters)
    updated: set[int] = set()  # Since their `.grad` was last written.
    for position, event in enumerate(recording.events):
        updated.update(originals[parameter] for parameter in stepped_at.get(position, ()))
        node, original = recording.node(event.node), originals[event.node]
        if event.kind == "create" and node.earlier is not None:
            updated.add(original)  # By hand, as in `w -= rate * w.grad`.
        elif event.kind == "accumulate" and event.edge is None and original in updated:
            updated.remove(original)
            if event.previous is not None and norm_of(event.previous) != 0:
                where = "" if event.backward_pass is None else place_of(recording.passes[event.backward_pass])
                message = (
                    f"backward{where} added the gradient of {name_of(node)} onto the one that the last update already "
                    "used. Call `optimizer.zero_grad()`, or set `.grad = None`, after each update."
                )
                yield Finding("stale", node.id, message)
                return
