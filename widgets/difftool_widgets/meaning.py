"""What a graph means, apart from how it is drawn: the JSON that `difftool check` compares between runs."""

import math

from difftool.observe.recording import Recording
from difftool.observe.values import Summary, Value, norm_of
from difftool_widgets.wording import Json

_MOST_NODES = 120


def graph_meaning(recording: Recording) -> Json:
    """Of a large graph only the last nodes are listed: the result and its gradient depend on all the others."""
    nodes = recording.nodes[-_MOST_NODES:]
    positions = {node.id: position for position, node in enumerate(nodes)}
    listed = [
        {
            "op": node.op,
            "label": node.label,
            "shape": list(node.shape),
            "parents": [positions[parent] for parent in node.parents[:_MOST_NODES] if parent in positions],
            "value": _brief(node.value),
            "grad": _brief(node.grad),
        }
        for node in nodes
    ]
    omitted = len(recording.nodes) - len(nodes)
    return {"version": 1, "kind": "graph", "nodes": listed} | ({"omitted": omitted} if omitted else {})


def _brief(value: Value | None) -> Json | float | str | None:
    if isinstance(value, Summary):
        return {"norm": _brief(norm_of(value))}
    if value is None:
        return None
    return float(f"{value:.7g}") if math.isfinite(value) else str(value)
