"""A function in each of its compiled forms, and the comparison with eager mode."""

import io

import numpy as np

import difftool as dt
from tests.harness import normal, values, weighted_sum

keep_small_subgraphs = dt.jit.disable_autodiff_subgraph_inlining


def tensors(*shapes, grad=True, dtype=dt.float64):
    return [dt.tensor(normal(*shape, seed=i), dtype=dtype, requires_grad=grad) for i, shape in enumerate(shapes)]


def reloaded(program):
    file = io.BytesIO()
    dt.jit.save(program, file)
    return dt.jit.load(io.BytesIO(file.getvalue()))


def groups_of(function, *args):
    """The ops of each subgraph, with the switch on."""
    with keep_small_subgraphs():
        return [subgraph.ops for subgraph in dt.jit.script(function).graph_for(*args).subgraphs]


def outcome(function, args, order=2, used=None):
    """All that a caller can see: results, their flags and aliasing, the inputs afterwards, and gradients."""
    leaves = [each.detach().clone().requires_grad_(each.requires_grad) if dt.is_tensor(each) else each for each in args]
    tracked = [each for each in leaves if dt.is_tensor(each) and each.requires_grad]
    seen = []
    for create_graph in (False, True)[: max(order, 1)]:
        inputs = [each.clone() if dt.is_tensor(each) else each for each in leaves]
        dt.manual_seed(7)
        result = function(*inputs)
        results = [each for each in ([result] if dt.is_tensor(result) else result) if dt.is_tensor(each)]
        everything = [*results, *filter(dt.is_tensor, inputs)]
        seen += [(each.dtype, each.requires_grad) for each in everything] + list(map(values, everything))
        seen.append([np.shares_memory(a._array, b._array) for a in results for b in everything])
        loss = weighted_sum([each for i, each in enumerate(results) if used is None or i in used]) if order else None
        for last in (not create_graph, True)[: 1 + create_graph]:
            if not (tracked and dt.is_tensor(loss) and loss.requires_grad):
                break
            found = dt.autograd.grad(loss, tracked, create_graph=not last, allow_unused=True)
            if create_graph:
                found = [dt.zeros_like(x) if each is None else each for each, x in zip(found, tracked)]
            seen += [None if each is None else values(each) for each in found]
            loss = weighted_sum([each for each in found if each is not None]) if not last else None
            loss = loss + sum(x.sum() for x in tracked) if dt.is_tensor(loss) else None
    return seen


def assert_same(got, want, tolerance=1e-9):
    assert len(got) == len(want)
    for a, b in zip(got, want):
        if isinstance(b, np.ndarray):
            assert (a.shape, a.dtype) == (b.shape, b.dtype)
            np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance)
        else:
            assert a == b


def assert_like_eager(function, *args, compiled=None, tolerance=1e-9, **options):
    """With the inlining switch on and off."""
    compiled = compiled or dt.jit.script(function)
    want = outcome(function, args, **options)
    for enabled in (True, False):
        with keep_small_subgraphs(enabled):
            assert_same(outcome(compiled, args, **options), want, tolerance)
