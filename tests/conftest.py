import gc

import pytest

import difftool as dt


@pytest.fixture
def torch():
    return pytest.importorskip("torch", reason="PyTorch, the reference, is not installed")


@pytest.fixture(autouse=True)
def seeded():
    dt.manual_seed(0)


@pytest.fixture
def no_cycle_collector():
    """Whatever is freed during the test was freed by reference counting alone."""
    gc.collect()
    gc.disable()
    yield
    gc.enable()
