import importlib

import pytest

import difftool as dt

MODULES = """
    autograd autograd.forward_ad autograd.function autograd.functional autograd.graph func linalg nn nn.functional
    nn.init nn.parameter nn.utils optim optim.lr_scheduler utils utils.checkpoint utils.data utils.data.distributed
"""


@pytest.mark.parametrize("name", MODULES.split())
def test_a_public_module_shows_only_what_it_lists(name):
    module = importlib.import_module(f"difftool.{name}")
    shown = {each for each in dir(module) if not each.startswith("_")} - {"parallel", "distributed"}
    assert shown <= set(module.__all__)
    assert all(hasattr(module, each) for each in module.__all__)


def test_tensors_and_modules_add_only_the_documented_names(torch):
    def added(ours, theirs):
        return {name for name in dir(ours) if not name.startswith("_") and not hasattr(theirs, name)}

    assert added(dt.ones(1), torch.Tensor) == {"id", "label", "labelled"}
    assert added(dt.nn.Linear(1, 1), torch.nn.Linear(1, 1)) == {"fork"}
