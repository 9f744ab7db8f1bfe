import gc
from pathlib import Path

import pytest

import difftool as dt

CUDA_TESTS = Path(__file__).parent / "cuda"


def _forget_the_libraries():
    """Many tests search or collect the heap. Leaving out what imports made keeps that quick."""
    gc.collect()
    gc.freeze()


def pytest_ignore_collect(collection_path, config):
    """`pytest -m cuda` must run on a bare GPU machine, so it imports no test that needs Jupyter or Graphviz."""
    return (config.option.markexpr == "cuda" and not collection_path.is_relative_to(CUDA_TESTS)) or None


def pytest_collection_finish():
    _forget_the_libraries()


@pytest.fixture(scope="session")
def torch():
    module = pytest.importorskip("torch", reason="PyTorch, the reference, is not installed")
    _forget_the_libraries()
    return module


@pytest.fixture(autouse=True)
def seeded():
    dt.manual_seed(0)


@pytest.fixture
def no_cycle_collector():
    """Whatever the test frees, reference counting alone has freed. What other tests left is out of its sight."""
    gc.collect()
    gc.freeze()
    gc.disable()
    yield
    gc.unfreeze()
    gc.enable()
