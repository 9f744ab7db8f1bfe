import copy
import pickle
import weakref
from collections import OrderedDict

import pytest

import difftool as dt
from difftool import nn
from difftool.core.observer import Observer


def build(lib):
    """A model with every kind of member, for either library."""

    class Model(lib.nn.Module):
        def __init__(self):
            super().__init__()
            self.first = lib.nn.Linear(3, 3)
            self.scale = lib.nn.Parameter(lib.ones(3))
            self.register_buffer("count", lib.tensor(0))
            self.register_buffer("cache", lib.ones(2), persistent=False)
            self.register_buffer("nothing", None)
            self.body = lib.nn.Sequential(OrderedDict(flat=lib.nn.Flatten(), inner=lib.nn.Linear(3, 3, bias=False)))
            self.body.inner.weight = self.first.weight
            self.again = self.first
            self.blocks = lib.nn.ModuleList([lib.nn.Linear(3, 3), lib.nn.Linear(3, 3), lib.nn.Identity()])
            self.heads = lib.nn.ModuleDict({"z": lib.nn.Linear(3, 1), "a": lib.nn.Unflatten(1, (1, 3))})
            self.extras = lib.nn.ParameterList([lib.ones(2)])
            self.named = lib.nn.ParameterDict({"b": lib.ones(1), "a": lib.ones(1)})
            self.plain = lib.ones(1)

        def forward(self, x):
            return self.heads["z"](self.body(self.first(x)) * self.scale)

    return Model()


def values(module):
    return {name: tensor.tolist() for name, tensor in module.state_dict().items()}


@pytest.mark.parametrize(
    ("method", "options"),
    [
        *[(method, {}) for method in ("named_parameters", "named_buffers", "named_modules", "named_children")],
        *[(method, {"remove_duplicate": False, "prefix": "m"}) for method in ("named_parameters", "named_modules")],
        ("named_parameters", {"recurse": False}),
        ("state_dict", {}),
        ("state_dict", {"prefix": "m."}),
    ],
)
def test_members_have_pytorchs_names_and_order(torch, method, options):
    ours, theirs = (list(dict(getattr(build(lib), method)(**options))) for lib in (dt, torch))
    assert ours == theirs


def test_printing_and_the_order_of_apply_are_pytorchs(torch):
    found = []
    for lib in (dt, torch):
        model, visited = build(lib), []
        model.apply(lambda module, visited=visited: visited.append(type(module).__name__))
        del model.extras, model.named
        found.append((repr(model), visited))
    assert found[0] == found[1]


def test_values_and_gradients_are_pytorchs(torch):
    ours, theirs = build(dt), build(torch)
    theirs.load_state_dict({name: torch.tensor(value) for name, value in values(ours).items()})
    x = dt.randn(4, 3)
    ours(x).sum().backward()
    theirs(torch.tensor(x.tolist())).sum().backward()
    for mine, reference in zip(ours.parameters(), theirs.parameters(), strict=True):
        assert (mine.grad is None) == (reference.grad is None)
        if mine.grad is not None:
            assert mine.grad.numpy() == pytest.approx(reference.grad.numpy(), abs=1e-5)


MISTAKES = [
    "model.scale = lib.ones(3)",
    "model.first = 3",
    "model.count = 3",
    "model.register_buffer('a.b', None)",
    "model.register_buffer('', None)",
    "model.register_buffer(1, None)",
    "model.register_buffer('plain', None)",
    "model.register_parameter('forward', None)",
    "model.register_parameter('p', lib.ones(1))",
    "model.add_module('m', lib.nn.Identity)",
    "model.train('yes')",
    "model.to(lib.int64)",
    "model.missing",
    "model.get_submodule('body.nothing')",
    "model.get_parameter('count')",
    "model.blocks[3]",
    "model.blocks(1)",
    "model.blocks.extend(3)",
    "model.heads['q']",
    "model.load_state_dict([])",
    "model.load_state_dict({})",
    "lib.nn.Module.__new__(lib.nn.Module).child = model",
    "lib.nn.Sequential([model])",
    "lib.nn.Parameter(lib.tensor([1]))",
    "lib.nn.Unflatten(0, 3)",
]


@pytest.mark.parametrize("mistake", MISTAKES)
def test_mistakes_raise_pytorchs_error_and_change_nothing(torch, mistake):
    with pytest.raises(Exception) as expected:
        exec(mistake, {"lib": torch, "model": build(torch)})
    model = build(dt)
    before = values(model)
    with pytest.raises(expected.type):
        exec(mistake, {"lib": dt, "model": model})
    assert values(model) == before


EDITS = [
    "model.first = lib.nn.Linear(1, 1, bias=False)",
    "model.first = None",
    "model.first = lib.nn.Parameter(lib.ones(1))",
    "model.scale = None",
    "model.plain = lib.nn.Parameter(lib.ones(1))",
    "model.cache = lib.ones(1); model.count = lib.ones(1); model.nothing = lib.ones(1)",
    "model.count = lib.nn.Linear(1, 1)",
    "del model.first, model.count, model.scale",
    "model._modules['direct'] = lib.nn.Linear(1, 1); model.direct.bias = None",
    "model.blocks.insert(1, lib.nn.Linear(1, 1, bias=False))",
    "model.blocks.pop(0); model.blocks.append(lib.nn.Linear(1, 2))",
    "del model.blocks[:2]; model.blocks += [lib.nn.Linear(1, 2)]",
    "model.blocks[-1] = lib.nn.Linear(1, 2); model.blocks = model.blocks[1:]",
    "model.blocks = model.blocks + model.blocks",
    "model.body = model.body[1:]",
    "model.body = model.body + lib.nn.Sequential(lib.nn.Linear(1, 2))",
    "del model.body[0]",
    "model.heads.update([('m', lib.nn.Linear(1, 2))]); model.heads.pop('z')",
    "model.extras.append(lib.ones(5)); model.extras[0] = lib.ones(4); model.named['c'] = lib.ones(2)",
]


@pytest.mark.parametrize("edit", EDITS)
def test_edits_have_pytorchs_effect(torch, edit):
    found = []
    for lib in (dt, torch):
        model = build(lib)
        exec(edit, {"lib": lib, "model": model})
        shapes = [(name, tuple(tensor.shape)) for name, tensor in model.state_dict().items()]
        found.append((shapes, list(dict(model.named_parameters()))))
    assert found[0] == found[1]


def test_appending_to_a_slice_of_a_sequential_overwrites_nothing():
    tail = nn.Sequential(nn.Identity(), nn.Flatten())[1:].append(nn.Linear(1, 1))
    assert [type(each) for each in tail] == [nn.Flatten, nn.Linear]


def test_train_and_freeze_reach_every_module():
    model = build(dt).eval().requires_grad_(False)
    assert not any(module.training for module in model.modules())
    assert not model(dt.ones(1, 3)).requires_grad
    assert all(module.training for module in model.train().modules())


def test_zero_grad_drops_or_zeroes():
    layer = nn.Linear(2, 1)
    layer(dt.ones(1, 2)).sum().backward()
    grad = layer.weight.grad
    layer.zero_grad(set_to_none=False)
    assert layer.weight.grad is grad and grad.tolist() == [[0, 0]]
    layer.zero_grad()
    assert layer.weight.grad is None


def test_to_keeps_parameters_and_their_ids_and_casts_only_floats():
    model = build(dt)
    model(dt.ones(1, 3)).sum().backward()
    weight, key = model.first.weight, model.first.weight.id
    assert model.to("cpu:1", dt.float64) is model
    assert model.first.weight is weight is model.body.inner.weight and weight.id == key
    for tensor in (weight, weight.grad, model.cache):
        assert (tensor.dtype, tensor.device) == (dt.float64, dt.device("cpu:1"))
    assert (model.count.dtype, model.count.device) == (dt.int64, dt.device("cpu:1"))
    before = weight.grad.clone()
    model(dt.ones(1, 3, dtype=dt.float64, device="cpu:1")).sum().backward()
    assert weight.grad.tolist() != before.tolist()
    assert model.to(dt.ones(1)).scale.dtype is dt.float32 and model.scale.device == dt.device("cpu")


def test_a_dropped_model_is_freed_at_once(no_cycle_collector):
    model = nn.Sequential(nn.Linear(2, 2))
    output = model(dt.ones(1, 2))
    links = weakref.ref(model), weakref.ref(model[0].weight)
    del model
    assert [link() for link in links] == [None, None] and output.requires_grad


def test_calls_are_scopes_that_observers_see_and_errors_close():
    seen = []

    class Listener(Observer):
        def module_finished(self, scope, module, result):
            seen.append((scope.kind, scope.outer and scope.outer.kind))

    model = nn.Sequential(nn.Linear(2, 2))
    with Listener():
        with pytest.raises(RuntimeError):
            model(dt.ones(1, 3))
        model(dt.ones(1, 2))
    assert seen == [("Linear", "Sequential"), ("Sequential", None)]


class TestLoading:
    @pytest.mark.parametrize(
        ("spoil", "message"),
        [
            (lambda state: state.pop("named.b"), 'Missing key.*"named.b"'),
            (lambda state: state.update(other=dt.ones(1)), 'Unexpected key.*"other"'),
            (lambda state: state.update({"named.b": dt.ones(2)}), r"size mismatch for named.b.*\(2,\).*\(1,\)"),
            (lambda state: state.update({"named.b": [1.0]}), "must be a tensor, not list"),
        ],
    )
    def test_a_bad_state_dict_is_explained_and_changes_nothing(self, spoil, message):
        model, state = build(dt), build(dt).state_dict()
        before = values(model)
        spoil(state)
        with pytest.raises(RuntimeError, match=message):
            model.load_state_dict(state)
        assert values(model) == before

    def test_a_whole_checkpoint_gets_a_hint(self):
        model = nn.Linear(1, 1)
        with pytest.raises(RuntimeError, match=r"load state_dict\['model'\]"):
            model.load_state_dict({"model": model.state_dict()})

    def test_loose_loading_reports_keys(self):
        layer = nn.Linear(1, 1)
        assert layer.load_state_dict({"bias": dt.tensor([7]), "x": 1}, strict=False) == (["weight"], ["x"])
        assert layer.bias.tolist() == [7] and layer.bias.dtype is dt.float32

    @pytest.mark.parametrize("assign", [False, True])
    def test_loading_keeps_requires_grad_and_ties(self, assign):
        model, source = build(dt), build(dt)
        model.scale.requires_grad_(False)
        ids = [parameter.id for parameter in model.parameters()]
        model.load_state_dict(source.state_dict(), assign=assign)
        assert values(model) == values(source)
        assert model.first.weight is model.body.inner.weight
        assert model.first.weight.requires_grad and not model.scale.requires_grad
        assert assign or ids == [parameter.id for parameter in model.parameters()]

    def test_extra_state_travels(self):
        class Counting(nn.Module):
            count = 0

            def get_extra_state(self):
                return self.count

            def set_extra_state(self, count):
                self.count = count

        source, model = nn.Sequential(Counting()), nn.Sequential(Counting())
        source[0].count = 5
        model.load_state_dict(source.state_dict())
        assert model[0].count == 5


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
def test_a_copy_has_new_ids_and_the_same_ties(duplicate):
    model = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2))
    model[1].weight = model[0].weight
    model[0].bias.requires_grad_(False).label = "offset"
    twin = duplicate(model)
    assert values(twin) == values(model) and type(twin[0].weight) is nn.Parameter
    assert twin[0].weight is twin[1].weight and twin[0].weight.id != model[0].weight.id
    assert (twin[0].bias.requires_grad, twin[0].bias.label) == (False, "offset")
    nn.init.zeros_(twin[0].weight)
    assert values(twin) != values(model)


def test_to_takes_pythons_float_and_names_a_keyword_that_it_lacks():
    assert nn.Linear(1, 1).to(float).weight.dtype is dt.float64
    with pytest.raises(TypeError, match=r"Module\.to: .*'memory_format' is not supported"):
        nn.Linear(1, 1).to(memory_format=dt.channels_last)
