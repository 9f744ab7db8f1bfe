"""Finds out, for one kind of arguments, each value's kind, which ops each call comes to, and what it writes.

There is no table of typing rules: every node is rehearsed once on zeros, so the answers are the engine's own. The
kinds are expectations. A subgraph checks them when it runs.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ...backends.generator import Stream, capture_streams, replayed_streams
from ...core.modes import switched
from ...nn import Module
from .._ir import Block, Node, Value, leaves, map_leaves, map_values
from .._running.calls import run_node
from .._stand_ins import is_large, kind_of, stand_in, zeros
from .._targets import MUTATORS, is_tensor
from .constant_folding import fold_python
from .lowering import Ran, Watcher, lower


def specialize(body: Block, examples: Sequence[Any]) -> Block:
    own: dict[Value, Value] = defaultdict(Value)

    def renewed(value: Value) -> Value:
        own[value].name = value.name
        return own[value]

    body = body.rewritten(renewed)  # Kinds are written on the values, and other plans have other kinds.
    given = dict(zip(body.inputs, examples))
    settings = {value: each for value, each in given.items() if each is None or isinstance(each, bool | str)}
    ranks_last = not any(node.name in ("squeeze_", "unsqueeze_") for node in body.walk())
    body = fold_python(body, settings, given if ranks_last else {})
    modes = {"within": "function", "levels": (), "saved_hooks": None, "checkpointing": False, "held": None}
    with switched(**modes), replayed_streams(capture_streams()):
        _Rehearsal(body).block(body, examples)
    return body


class _Outcome(NamedTuple):
    results: list[Any]
    ran: list[Ran]
    written: list[Any]
    read_data: bool


def _watch(node: Node, samples: dict[Value, Any]) -> _Outcome | None:
    try:
        with Watcher() as watcher:
            results = run_node(node, samples)
    except Exception:  # Zeros are not valid input for everything. The real run reports real faults.
        return None
    return _Outcome(results, watcher.ran, watcher.written, watcher.read_data)


class _Rehearsal:
    def __init__(self, body: Block) -> None:
        self._samples: dict[Value, Any] = {}
        self._inputs = body.inputs

    def block(self, block: Block, inputs: Sequence[Any] = ()) -> list[Any]:
        self._assign(block.inputs, inputs)
        for node in block.nodes:
            self._assign(node.outputs, self._node(node))
        return list(self._sample(block.results))

    def _assign(self, values: Sequence[Value], samples: Sequence[Any]) -> None:
        for value, sample in zip(values, samples):
            self._samples[value] = stand_in(sample)
            value.kind = kind_of(sample) if is_tensor(sample) else None

    def _sample(self, tree: Any) -> Any:
        return map_values(self._samples.__getitem__, tree)

    def _node(self, node: Node) -> Sequence[Any]:
        if node.form == "constant":
            node.fresh = True
            return [node.payload]
        if node.form == "if":
            branches = list(map(self.block, node.blocks))
            return list(map(_likelier, *(branches[::-1] if self._sample(node.args[0]) is False else branches)))
        if node.form == "grad_mode":
            with switched(grad=node.args[0]):
                return self.block(node.blocks[0])
        if node.form == "loop":
            return self._loop(node)
        node.steps, node.fresh, node.written, node.ordered = None, False, (), False
        if node.target in ("effect.print", "effect.raise"):
            node.ordered = node.fresh = True
            return [None]
        return self._unknown(node) if node.form == "opaque" else self._call(node)

    def _loop(self, node: Node) -> Sequence[Any]:
        items, _, *carried = self._sample(node.args)
        try:
            item = next(iter(items))
        except Exception:  # A `while`, or nothing to go through this time.
            item = 0
        for _ in range(2):  # The second turn sees what the first left, such as a sum that began as the number 0.
            carried = list(map(_likelier, self.block(node.blocks[0], [item, *carried])[1:], carried))
        return list(carried)

    def _unknown(self, node: Node) -> Sequence[Any]:
        """It stays where it is, and its results are taken to be like its first tensor."""
        may_write = node.form == "opaque" or node.target.startswith(("nn.", "jit.")) or _names_a_write(node.name)
        node.ordered, node.written = True, tuple(node.operands) if may_write else ()
        given = leaves(self._sample((node.args, node.options)))
        return [next(filter(is_tensor, given), None) if any(map(is_tensor, given)) else zeros(())] * len(node.outputs)

    def _call(self, node: Node) -> Sequence[Any]:
        given = {value: self._samples[value] for value in node.operands}
        if (results := self._as_elementwise(node, given)) is not None:
            return results
        own_streams = map_leaves(lambda leaf: Stream(leaf.device) if isinstance(leaf, Stream) else leaf, node.options)
        harmless = replace(node, options=own_streams)
        if (outcome := _watch(harmless, given)) is None:  # Zeros have no inverse, and are no probabilities.
            given = map_leaves(_identity_like, given)
            outcome = _watch(harmless, given)
        if outcome is None:
            return self._unknown(node)
        self._note_effects(node, given, outcome)
        if not (node.has_effect or outcome.read_data) and all(map(is_tensor, given.values())):
            lower(node, given, outcome.ran, outcome.results)
        return outcome.results

    def _as_elementwise(self, node: Node, given: dict[Value, Any]) -> list[Any] | None:
        """Try single elements in place of large tensors, and tell-tale floats in place of numbers."""
        tensors = [each for each in given.values() if is_tensor(each)]
        numbers = [value for value, each in given.items() if type(each) in (int, float)]
        if not tensors or len(tensors) + len(numbers) < len(given) or not (numbers or any(map(is_large, tensors))):
            return None
        probes = {
            value: zeros((1,) * each.ndim, kind_of(each)) if is_tensor(each) else 0.5 + position / 64
            for position, (value, each) in enumerate(given.items())
        }
        outcome = None if "generator" in node.options else _watch(node, probes)
        if outcome is None or outcome.written or outcome.read_data or not outcome.ran:
            return None
        if not all(each.op.formula for each in outcome.ran) or not all(map(is_tensor, outcome.results)):
            return None
        try:
            shape = np.broadcast_shapes(*[each.shape for each in tensors])
        except ValueError:
            return None
        if not lower(node, probes, outcome.ran, outcome.results):
            return None
        return [zeros(shape, kind_of(each)) for each in outcome.results]

    def _note_effects(self, node: Node, given: dict[Value, Any], outcome: _Outcome) -> None:
        name, subject = node.name, self._sample(node.args[0]) if node.args else None
        node.ordered = any(each.op.kind == "random" for each in outcome.ran)
        versions = [each._version for each in outcome.written if each._version is not None]
        written = [
            value
            for value, sample in given.items()
            for leaf in filter(is_tensor, leaves(sample))
            if any(leaf is each for each in outcome.written) or leaf._version in versions
        ]
        if _names_a_write(name) and not _is_immutable(subject):
            written += node.operands[:1]
        if node.target.startswith("nn.functional") and not all(map(is_tensor, given.values())):
            node.ordered = True  # Another `p`, `training` or `inplace` may draw or write where these did not.
            written += node.operands if any(type(each) is bool for each in given.values()) else []
        if isinstance(subject, Module):  # In training it may draw numbers, or update its buffers.
            node.ordered = True
            written = [value for value in self._inputs if value.name.startswith(f"{node.args[0].name}.")]
        if any(hasattr(each, "__next__") for each in given.values()):  # Reading an iterator uses it up.
            node.ordered = True
        node.written = tuple(written)
        made = [result for each in outcome.ran if each.op.kind != "view" for result in each.results]
        node.fresh = (
            not written
            and all(
                _is_immutable(result) or (name not in _MAY_RETURN_INPUT and any(result is each for each in made))
                for result in outcome.results
            )
            and not (node.target == "operator.getitem" and isinstance(subject, list | dict))
        )


_MAY_RETURN_INPUT = frozenset(
    {"contiguous", "to", "type", "type_as", "float", "double", "half", "long", "int", "bool", "cpu", "cuda"}
    | {"as_tensor", "ravel", "layer", "dropout", "dropout2d"}
)
"""Whether these copy depends on more than one rehearsal shows."""


def _identity_like(sample: Any) -> Any:
    """Ones for a float vector, and identity matrices for more axes."""
    if not is_tensor(sample) or not sample.dtype.is_floating_point:
        return sample
    twin, xp = stand_in(sample), sample._backend.xp
    xp.assign(twin._array, sample._backend.from_host(np.eye(*sample.shape[-2:])) if sample.ndim > 1 else 1)
    return twin


def _names_a_write(name: str) -> bool:
    return name.endswith("_") or name == "setitem" or name in MUTATORS


def _is_immutable(sample: Any) -> bool:
    if isinstance(sample, tuple):
        return all(map(_is_immutable, sample))
    return isinstance(sample, int | float | str | range)


def _likelier(first: Any, second: Any) -> Any:
    """Of two things that a variable may hold, the one to plan for: a tensor, and if possible a tracked one."""

    def rank(sample: Any) -> tuple[bool, bool, bool]:
        tensors = list(filter(is_tensor, leaves(sample)))
        return any(each.requires_grad for each in tensors), bool(tensors), sample is not None

    return max(first, second, key=rank)
