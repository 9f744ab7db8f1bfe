"""Running the same call under difftool and PyTorch, and comparing all that a user can see of it."""

import itertools
import warnings

import numpy as np
import pytest

import difftool as dt
from tests.harness import normal

TOLERANCE = {"float64": 1e-9, "float32": 2e-5, "float16": 1e-2}


class Constant:
    """An array that becomes a tensor without a gradient. Any other float array gets one."""

    def __init__(self, array):
        self.array = np.asarray(array)


def combinations(**choices):
    return [dict(zip(choices, values)) for values in itertools.product(*choices.values())]


def _as_tensors(library, value, leaves):
    if isinstance(value, Constant):
        return library.tensor(value.array)
    if isinstance(value, np.ndarray):
        leaves.append(library.tensor(value, requires_grad=value.dtype.kind == "f"))
        return leaves[-1]
    if isinstance(value, tuple):
        return tuple(_as_tensors(library, each, leaves) for each in value)
    return value


def _flat(result):
    return [leaf for each in result for leaf in _flat(each)] if isinstance(result, tuple | list) else [result]


def _observe(library, function, args, options, parameters=()):
    """The results, and the gradients of a weighted sum of them."""
    leaves = list(parameters)
    args = _as_tensors(library, args, leaves)
    options = {name: _as_tensors(library, value, leaves) for name, value in options.items()}
    results = _flat(function(*args, **options))
    tracked = [each for each in results if each is not None and each.requires_grad]
    if tracked:
        seeds = [library.tensor(normal(*x.shape, seed=90 + i), dtype=x.dtype) for i, x in enumerate(tracked)]
        library.autograd.backward(tracked, seeds)
    return [*results, *(leaf.grad for leaf in leaves)]


def assert_same(ours, theirs):
    for position, (got, want) in enumerate(zip(ours, theirs, strict=True)):
        assert (got is None) == (want is None), f"item {position}"
        if want is not None:
            assert got.requires_grad == want.requires_grad, f"item {position}"
            got, want = got.detach().numpy(), want.detach().numpy()
            tolerance = TOLERANCE.get(want.dtype.name, 0)
            np.testing.assert_allclose(got, want, tolerance, tolerance, err_msg=f"item {position}", strict=True)


def _reference():
    return pytest.importorskip("torch", reason="PyTorch, the reference, is not installed")


def agrees(name, *args, **options):
    """`nn.functional.<name>` gives PyTorch's values, dtypes and gradients."""
    torch = _reference()
    with warnings.catch_warnings(action="ignore"):
        seen = [_observe(each, getattr(each.nn.functional, name), args, options) for each in (dt, torch)]
    try:
        assert_same(*seen)
    except AssertionError as error:
        error.add_note(f"{name} with {options}")
        raise


def refuses(name, *args, **options):
    """`nn.functional.<name>` raises PyTorch's exception class."""
    both_raise(lambda library: _observe(library, getattr(library.nn.functional, name), args, options))


def both_raise(call):
    torch = _reference()
    with warnings.catch_warnings(action="ignore"):
        with pytest.raises((RuntimeError, ValueError, TypeError, IndexError, AssertionError)) as theirs:
            call(torch)
        with pytest.raises(theirs.type):
            call(dt)


def twins(build):
    """`build(nn)` under both libraries, in float64 and with the same random parameters."""
    torch = _reference()
    ours, theirs = build(dt.nn).double(), build(torch.nn).double()
    assert list(ours.state_dict()) == list(theirs.state_dict())
    with dt.no_grad(), torch.no_grad():
        for seed, (a, b) in enumerate(zip(ours.parameters(), theirs.parameters(), strict=True)):
            values = normal(*b.shape, seed=seed) / 2
            a.copy_(dt.tensor(values))
            b.copy_(torch.tensor(values))
    return ours, theirs


def twins_agree(pair, *args, **options):
    """Both modules give the same results and gradients, and are left in the same state."""
    with warnings.catch_warnings(action="ignore"):
        seen = [
            [*_observe(library, module, args, options, module.parameters()), *module.state_dict().values()]
            for library, module in zip((dt, _reference()), pair)
        ]
    assert_same(*seen)
