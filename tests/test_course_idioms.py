"""Lines that open many PyTorch notebooks."""

import pytest

import difftool as torch


def test_choosing_a_device():
    torch.backends.cudnn.benchmark = False
    assert not torch.backends.mps.is_available()
    device = torch.accelerator.current_accelerator().type if torch.accelerator.is_available() else "cpu"
    assert device == ("cuda" if torch.cuda.is_available() else "cpu")
    assert torch.ones(2)[torch.newaxis].device == torch.get_default_device()


def test_a_gradient_penalty_may_say_only_inputs():
    x = torch.tensor(3.0, requires_grad=True)
    assert torch.autograd.grad(outputs=x * x, inputs=x, create_graph=True, only_inputs=True) == (6,)
    with pytest.raises(ValueError, match="only_inputs"):
        torch.autograd.grad(x * x, x, only_inputs=False)
