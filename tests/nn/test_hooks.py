import numpy as np
import pytest

import difftool as dt


def doubler(lib):
    class Doubler(lib.nn.Module):
        def forward(self, x, extra=0):
            return 2 * x + extra

    return Doubler()


def forward_story(lib):
    module, log = doubler(lib), []
    module.register_forward_pre_hook(lambda module, args: args[0] + 1)
    module.register_forward_pre_hook(lambda module, args, kwargs: (args, {"extra": 10}), with_kwargs=True)
    module.register_forward_hook(lambda module, args, out: log.append((args, out)))
    handle = module.register_forward_hook(lambda module, args, out: -out, prepend=True)
    module.register_forward_hook(lambda module, args, kwargs, out: log.append(kwargs), with_kwargs=True)
    module.register_forward_hook(lambda module, args, out: log.append(("always", out)), always_call=True)
    log.append(module(1))
    handle.remove()
    log.append(module(1))
    with pytest.raises(TypeError):
        module(None)
    return log


def test_forward_hooks_run_as_in_pytorch(torch):
    assert forward_story(dt) == forward_story(torch)


def backward_story(lib, tracked):
    class Pair(lib.nn.Module):
        def __init__(self):
            super().__init__()
            self.w = lib.nn.Parameter(lib.tensor([2.0, 3.0]))

        def forward(self, x, number, y):
            return x * self.w * number, y * self.w

    def hook(module, grad_input, grad_output):
        log.append([[None if each is None else each.tolist() for each in part] for part in (grad_input, grad_output)])
        return tuple(None if each is None else 10 * each for each in grad_input)

    module, log = Pair(), []
    module.register_full_backward_hook(hook)
    x, y = (lib.tensor([1.0, 5.0], requires_grad=tracked) for _ in range(2))
    first, second = module(x, 4, y)
    (first * second + x).sum().backward()
    return log, [None if each.grad is None else each.grad.tolist() for each in (x, y, module.w)]


@pytest.mark.filterwarnings("ignore:Full backward hook is firing")
@pytest.mark.parametrize("tracked", [True, False])
def test_backward_hooks_run_as_in_pytorch(torch, tracked):
    assert backward_story(dt, tracked) == backward_story(torch, tracked)


def test_a_gradient_that_a_hook_keeps_is_not_overwritten():
    module, kept = doubler(dt), []
    module.register_full_backward_hook(lambda module, grad_input, grad_output: kept.extend(grad_input + grad_output))
    x = dt.ones(600, 600, requires_grad=True)
    h = x * 3
    ((module(h) + h) * 5).sum().backward()
    assert [np.unique(each.numpy()).tolist() for each in kept] == [[10], [5]]
