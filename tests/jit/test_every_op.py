"""Every op's sample, traced, scripted and reloaded."""

import warnings

import pytest

import difftool as dt
from difftool.core.observer import Observer
from difftool.core.op import registry
from tests import harness
from tests.jit.forms import assert_same, keep_small_subgraphs, outcome, reloaded

SAMPLES = harness.all_samples()


def scripted(sample):
    """A script names its arguments, and a sample need not."""
    f = sample.function
    by_count = [
        *(lambda: f(), lambda a: f(a), lambda a, b: f(a, b), lambda a, b, c: f(a, b, c)),
        *(lambda a, b, c, d: f(a, b, c, d), lambda a, b, c, d, e: f(a, b, c, d, e)),
    ]
    return dt.jit.script(by_count[len(sample.inputs)])


def runs_backward(sample):
    class Passes(Observer):
        def backward_started(self, walk):
            walks.append(walk.entry)

    walks = []
    with Passes():
        sample.run(sample.tensors())
    return bool(walks)


def should_join(node):
    """Stated apart from the JIT's own rule: a declared derivative, no randomness, floats of one type on one device."""
    op, kinds = registry[node.target], [value.kind for value in node.operands]
    floats = {kind.dtype.name for kind in kinds if kind.dtype.kind == "f"}
    promoted = [each for position, each in enumerate(node.args) if op.input_name(position) not in op.exempt]
    casts = op.promotion != "none" and {each.kind.dtype.name for each in promoted if hasattr(each, "kind")} != {
        "float64"
    }
    one_device = len({value.kind.backend for value in (*node.operands, *node.outputs)}) == 1
    return node.outputs[0].kind.tracked and op.kind not in ("random", "view") and floats and one_device and not casts


@pytest.mark.parametrize("sample", SAMPLES, ids=repr)
def test_sample(sample):
    args, order = sample.tensors(), sample.order if sample.variables else 0
    if runs_backward(sample):
        with pytest.raises(RuntimeError, match="a backward pass cannot be traced"):
            dt.jit.trace(sample.function, args)
        return
    want = outcome(sample.function, args, order)
    with warnings.catch_warnings(record=True) as about_data:
        warnings.filterwarnings("always", category=dt.jit.TracerWarning)
        traced = dt.jit.trace(sample.function, args)
    programs = [traced, scripted(sample)]
    with keep_small_subgraphs():
        for program in programs:
            assert_same(outcome(program, args, order), want)
            if not any(node.form == "opaque" for node in program.graph.body.walk()):
                assert_same(
                    outcome(reloaded(program), args, min(order, 1)), want[: len(outcome(program, args, min(order, 1)))]
                )
        graph = traced.graph_for(*args)
    ops = [node for node in graph.stages["constant folding"].body.walk() if node.form == "op"]
    assert not any("another result" in str(each.message) for each in about_data)
    if not about_data and (joining := [node.name for node in ops if should_join(node)]):
        dt.testing.assert_autodiff_node(graph, joining)
    if staying := {node.name for node in ops if registry[node.target].kind == "random"}:
        dt.testing.assert_autodiff_node(graph, sorted(staying), should_autodiff_node=False)
