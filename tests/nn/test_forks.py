"""Parameter ids, forks, and gradients as a value."""

import copy

import pytest

import difftool as dt
from difftool import nn


def test_a_fork_has_equal_ids_and_independent_gradients():
    model = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2))
    model[1].weight = model[0].weight
    model[1].bias.requires_grad_(False)
    model.register_buffer("count", dt.zeros(1))
    fork = model.fork("cpu:1")
    assert [each.id for each in fork.parameters()] == [each.id for each in model.parameters()]
    assert fork[0].weight is fork[1].weight and not fork[1].bias.requires_grad
    assert {each.device for each in fork.state_dict().values()} == {dt.device("cpu:1")}

    fork(dt.ones(1, 2, device="cpu:1")).sum().backward()
    assert fork[0].weight.grad is not None and model[0].weight.grad is None


def test_a_fork_on_the_same_device_shares_no_memory_and_no_registry():
    model = nn.Linear(1, 1)
    fork = model.fork("cpu")
    nn.init.constant_(fork.weight, 9)
    fork.extra = nn.Parameter(dt.ones(1))
    fork.register_forward_hook(lambda *_: 1 / 0)
    assert model(dt.ones(1, 1)).item() < 9 and len(list(model.parameters())) == 2


def test_a_forks_plain_attributes_refer_to_the_fork():
    model = nn.Sequential(nn.Linear(1, 1))
    model.shortcuts, model.run, model.settings = {"layers": [model[0]]}, model[0].forward, [1, 2]
    fork = model.fork("cpu:1")
    assert fork.shortcuts["layers"][0] is fork[0] is fork.run.__self__
    assert model.shortcuts["layers"][0] is model[0] and fork.settings == [1, 2]


def test_forks_in_one_graph_sum():
    layer = nn.Linear(1, 1, bias=False)
    loss = layer(dt.tensor([[2.0]])) + layer.fork("cpu:1")(dt.tensor([[3.0]], device="cpu:1")).to("cpu")
    assert dt.gradients(loss.sum()).get(layer.weight).tolist() == [[5]]


def test_two_deep_copies_of_a_layer_train_apart():
    layer = nn.Linear(2, 2)
    model = nn.Sequential(copy.deepcopy(layer), copy.deepcopy(layer))
    gradients = dt.gradients(model(dt.randn(3, 2)).sum())
    assert len(gradients) == 4
    dt.optim.SGD(model.parameters(), lr=0.1).step(gradients=gradients)
    assert len({str(each.weight.tolist()) for each in (layer, *model)}) == 3


def test_gradients_add_by_id_and_register_replaces():
    a, b = nn.Parameter(dt.zeros(())), nn.Parameter(dt.zeros(()))
    total = dt.gradients(a + 2 * b) + dt.gradients(3 * a)
    assert (total.get(a).item(), total.get(b).item(), len(total)) == (4, 2, 2)
    total.register(a, dt.tensor(7.0))
    assert total.remove(a).item() == 7 and total.get(a) is None and total.remove(a) is None
    assert total.to("cpu:1").get(b).device == dt.device("cpu:1")


def test_a_gradient_returns_through_a_transfer():
    x = dt.tensor([1.0, 2.0], requires_grad=True)
    (x.to("cpu:1") * 3).sum().backward()
    assert x.grad.tolist() == [3, 3] and x.grad.device == dt.device("cpu")


def test_mixing_cpu_devices_is_an_error():
    with pytest.raises(RuntimeError, match="cpu:1"):
        nn.Linear(1, 1).fork("cpu:1")(dt.ones(1, 1))
