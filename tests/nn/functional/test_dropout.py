import numpy as np
import pytest

import difftool as dt
import difftool.nn.functional as F
from tests.harness import normal
from tests.nn.against_torch import agrees, refuses


@pytest.mark.parametrize("inplace", [False, True])
def test_the_gradient_passes_through_just_the_kept_elements(inplace):
    x = dt.ones(100, 100, requires_grad=True)
    hidden = x * 1
    y = F.dropout(hidden, 0.75, inplace=inplace)
    y.sum().backward()
    assert (y is hidden) == inplace
    assert set(y.flatten().tolist()) == {0, 4}
    assert y.mean().item() == pytest.approx(1, abs=0.06)
    assert x.grad.tolist() == y.tolist()


def test_the_seed_fixes_the_mask_and_each_call_draws_a_new_one():
    masks = []
    for _ in range(2):
        dt.manual_seed(3)
        masks += [F.dropout(dt.ones(64)).tolist() for _ in range(2)]
    assert masks[0] == masks[2] != masks[1] == masks[3]


def test_dropout2d_drops_whole_channels():
    y = F.dropout2d(dt.ones(8, 8, 3, 2)).flatten(2).numpy()
    assert (y == y[..., :1]).all()
    assert set(y.flat) == {0, 2}
    assert (y != y[:1]).any()


@pytest.mark.parametrize("name", ["dropout", "dropout2d"])
def test_the_cases_that_leave_nothing_to_chance(name):
    x = normal(2, 3, 2, 2)
    agrees(name, x, p=1.0)
    agrees(name, x, p=0.0)
    agrees(name, x[:0])
    agrees(name, np.arange(4).reshape(1, 1, 2, 2), training=False)
    refuses(name, x, p=1.5)
    refuses(name, np.arange(4).reshape(1, 1, 2, 2))
