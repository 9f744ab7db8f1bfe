import gc

import pytest

import difftool as dt
from difftool.core.op import registry
from tests import harness

SAMPLES = harness.all_samples()


@pytest.mark.parametrize("sample", SAMPLES, ids=repr)
def test_sample(sample):
    gc.disable()
    try:
        harness.run_checks(sample)
    finally:
        gc.enable()


def built_in_ops():
    for package in ("nn", "linalg"):
        getattr(dt, package)
    return [op for op in registry.values() if op.trusted]


def test_every_op_has_a_sample():
    exercised = set().union(*map(harness.ops_of, SAMPLES))
    assert sorted({op.key for op in built_in_ops()} - exercised) == []


def test_every_derivative_can_be_shown():
    assert [
        op.key for op in built_in_ops() if op.differentiable and not {"out", *op.differentiable} <= set(op.shown)
    ] == []
