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


def test_a_method_that_only_pytorchs_modules_have_says_so():
    layer = dt.nn.Linear(1, 1)
    with pytest.raises(AttributeError, match=r"PyTorch has it.*Use register_full_backward_hook"):
        layer.register_backward_hook(print)
    assert "type" not in dir(layer)
    layer.type = dt.nn.ReLU()
    assert "type" in dir(layer) and [*layer.children()] == [layer.type]
