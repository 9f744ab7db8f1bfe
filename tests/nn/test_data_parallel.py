import copy
import threading
import time

import numpy as np
import pytest

import difftool as dt
from difftool import nn
from difftool.nn.parallel import data_parallel_gradients, data_parallel_step

DEVICES = ["cpu:0", "cpu:1", "cpu:2"]


@pytest.mark.parametrize("reduction", ["mean", "sum"])
@pytest.mark.parametrize("samples", [2, 6, 7])
def test_shards_of_any_sizes_match_the_full_batch(samples, reduction):
    def loss_of(model, x, y):
        return nn.functional.cross_entropy(model(x), y, reduction=reduction)

    x, y = dt.randn(samples, 4), dt.randint(3, (samples,))
    model = nn.Sequential(nn.Linear(4, 5), nn.Tanh(), nn.Linear(5, 3))
    alone = copy.deepcopy(model)
    optimizer, reference = (dt.optim.SGD(each.parameters(), lr=0.05, momentum=0.9) for each in (model, alone))
    for _ in range(10):
        loss = data_parallel_step(model, optimizer, loss_of, x, y, devices=DEVICES, reduction=reduction)
        reference.step(gradients=dt.gradients(expected := loss_of(alone, x, y)))
        assert loss.item() == pytest.approx(expected.item(), rel=1e-4)
    for ours, theirs in zip(model.parameters(), alone.parameters()):
        np.testing.assert_allclose(ours.detach().numpy(), theirs.detach().numpy(), atol=1e-5)
        assert ours.grad is None


def test_devices_run_at_once_and_their_order_of_finishing_changes_no_bit():
    model, x, meeting = nn.Sequential(nn.Dropout(), nn.Linear(50, 1)), dt.ones(3, 50), threading.Barrier(3)

    def gradient(slowest):
        def loss_of(fork, x):
            meeting.wait(10)
            time.sleep(0.05 * (x.device == dt.device(slowest)))
            return fork(x).mean()

        dt.manual_seed(0)
        return data_parallel_gradients(model, loss_of, x, devices=DEVICES)[1].get(model[1].weight).tolist()

    first = gradient("cpu:0")
    assert first == gradient("cpu:2")
    assert len(set(first[0])) == 4  # From none to all three of the masks kept an input: the devices drew their own.


def test_buffers_follow_the_first_device():
    model, x = nn.BatchNorm1d(1, momentum=1.0), dt.tensor([[1.0], [3.0], [10.0], [30.0]])
    data_parallel_gradients(model, lambda fork, x: fork(x).mean(), x, devices=["cpu:2", "cpu:1"])
    assert (model.running_mean.item(), model.num_batches_tracked.item()) == (2, 1)


def test_an_error_on_one_device_changes_nothing():
    model = nn.BatchNorm1d(1)
    before, optimizer = repr(model.state_dict()), dt.optim.SGD(model.parameters())

    def loss_of(fork, x):
        return fork(x).sum() * (1 / (2 - (x.device.index or 0)))

    with pytest.raises(ZeroDivisionError):
        data_parallel_step(model, optimizer, loss_of, dt.randn(6, 1), devices=DEVICES)
    assert repr(model.state_dict()) == before


@pytest.mark.parametrize(
    ("batch", "devices", "error", "message"),
    [
        ([(4, 1)], ["cpu", "cpu:0"], ValueError, "different devices"),
        ([(4, 1)], "cpu", TypeError, "must be a list"),
        ([(4, 1), (3,)], DEVICES, ValueError, "one length"),
        ([(0, 1)], DEVICES, ValueError, "not 0"),
        ([()], DEVICES, TypeError, "first axis"),
        ([(6, 1)], DEVICES, RuntimeError, "one element"),
    ],
)
def test_bad_requests_are_explained(batch, devices, error, message):
    with pytest.raises(error, match=message):
        data_parallel_gradients(nn.Linear(1, 1), lambda fork, x: fork(x), *map(dt.ones, batch), devices=devices)
