import copy
import inspect
import pickle

import numpy as np
import pytest

import difftool as dt
from difftool import nn
from tests.harness import normal, uniform
from tests.nn.against_torch import Constant, both_raise, twins, twins_agree

ROWS, SEQUENCES, IMAGES = normal(3, 4), normal(3, 4, 6), normal(2, 4, 5, 6)
PROBABILITIES, CLASSES = uniform(0, 1, 3, 4), np.array([3, 0, 1])


class Layer:
    def __init__(self, name, *args, on=(ROWS,), **options):
        self.name, self.args, self.options, self.inputs = name, args, options, on

    def __call__(self, nn):
        return getattr(nn, self.name)(*self.args, **self.options)

    def __repr__(self):
        return self.name


LAYERS = [
    *map(Layer, ["ReLU", "SiLU", "Sigmoid", "LogSigmoid", "Tanh", "GELU", "ELU", "LeakyReLU", "Softplus"]),
    *(Layer("LeakyReLU", 0.3), Layer("ELU", 0.5), Layer("GELU", "tanh"), Layer("Softplus", 2, 1)),
    *(Layer("Softmax", 0), Layer("LogSoftmax", 1), Layer("Dropout", 1.0), Layer("Dropout2d", 1.0, on=[IMAGES])),
    Layer("Embedding", 5, 2, on=[CLASSES]),
    Layer("Embedding", 5, 2, -2, 0.4, 1.0, True, on=[CLASSES]),
    Layer("Conv1d", 4, 2, 2, padding="same", on=[SEQUENCES]),
    Layer("Conv2d", 4, 6, (3, 2), 2, 1, (1, 2), 2, False, on=[IMAGES]),
    Layer("Conv3d", 2, 3, 2, on=[IMAGES]),
    *(
        Layer("Conv2d", 4, 2, (2, 3), padding=padding, padding_mode=mode, on=[IMAGES])
        for mode in ("reflect", "replicate", "circular")
        for padding in ((1, 2), "same")
    ),
    Layer("ConvTranspose1d", 4, 2, 3, on=[SEQUENCES]),
    Layer("ConvTranspose2d", 4, 6, 3, 2, 1, 1, 2, True, 2, on=[IMAGES]),
    Layer("ConvTranspose2d", 4, 1, 3, 3, on=[IMAGES, (16, 20)]),
    Layer("MaxPool1d", 2, on=[SEQUENCES]),
    Layer("MaxPool2d", (3, 2), 2, 1, 1, True, True, on=[IMAGES]),
    Layer("AvgPool1d", 3, 2, 1, True, False, on=[SEQUENCES]),
    Layer("AvgPool2d", 2, on=[IMAGES]),
    Layer("AvgPool2d", 3, 2, 1, True, False, 4, on=[IMAGES]),
    Layer("AdaptiveAvgPool1d", 4, on=[SEQUENCES]),
    *(Layer("Upsample", scale_factor=2, on=[IMAGES]), Layer("Upsample", (3, 7), mode="bilinear", on=[IMAGES])),
    Layer("AdaptiveAvgPool2d", (None, 2), on=[IMAGES]),
    *(Layer("BatchNorm1d", 4), Layer("BatchNorm1d", 4, momentum=None), Layer("BatchNorm1d", 4, bias=False)),
    Layer("BatchNorm1d", 4, affine=False, track_running_stats=False, on=[SEQUENCES]),
    Layer("BatchNorm2d", 4, 0.1, 0.4, on=[IMAGES]),
    *(Layer("LayerNorm", 4), Layer("LayerNorm", [3, 4], bias=False), Layer("LayerNorm", 4, 0.1, False)),
    *(Layer("GroupNorm", 2, 4, on=[IMAGES]), Layer("GroupNorm", 1, 4, affine=False)),
    *(Layer("RMSNorm", 4), Layer("RMSNorm", (3, 4), 0.1, False)),
    *(Layer(name, on=[ROWS, PROBABILITIES]) for name in ["MSELoss", "L1Loss", "BCEWithLogitsLoss"]),
    Layer("MSELoss", False, on=[ROWS, PROBABILITIES]),
    Layer("HuberLoss", "sum", 0.5, on=[ROWS, PROBABILITIES]),
    Layer("SmoothL1Loss", reduction="none", beta=0.5, on=[ROWS, PROBABILITIES]),
    Layer("BCELoss", reduction="sum", on=[PROBABILITIES, Constant(PROBABILITIES.round())]),
    Layer("KLDivLoss", reduction="batchmean", log_target=True, on=[ROWS, PROBABILITIES]),
    Layer("NLLLoss", ignore_index=0, on=[ROWS, CLASSES]),
    Layer("CrossEntropyLoss", ignore_index=0, label_smoothing=0.1, on=[ROWS, CLASSES]),
    *(Layer(name, 4, 3) for name in ["RNNCell", "GRUCell", "LSTMCell", "RNN", "GRU", "LSTM"]),
    Layer("RNNCell", 4, 3, False, "relu"),
    Layer("RNN", 6, 3, 2, "relu", False, True, 1.0, True, on=[SEQUENCES]),
    Layer("LSTM", 6, 3, 2, proj_size=2, on=[SEQUENCES]),
]


@pytest.mark.filterwarnings("ignore:size_average")
@pytest.mark.parametrize("layer", LAYERS, ids=repr)
def test_trains_evaluates_and_prints_as_pytorchs(layer):
    ours, theirs = pair = twins(layer)
    assert repr(ours) == repr(theirs)
    for training in (True, True, False):
        twins_agree([each.train(training) for each in pair], *layer.inputs)
    twins_agree([pickle.loads(pickle.dumps(copy.deepcopy(each))) for each in pair], *layer.inputs)


NAMES = {name for name in nn.__all__ if "._layers." in getattr(getattr(nn, name), "__module__", "")}


@pytest.mark.parametrize("name", sorted(NAMES - {"RNN", "GRU", "LSTM"}))
def test_takes_pytorchs_arguments(name, torch):
    for method in ("__init__", "forward"):
        ours, theirs = (
            [
                (p.name, getattr(p.default, "__name__", p.default), p.kind)
                for p in inspect.signature(getattr(getattr(each, name), method)).parameters.values()
            ]
            for each in (nn, torch.nn)
        )
        assert ours == theirs or [name for name, *_ in theirs] == ["self", "args", "kwargs"]


@pytest.mark.parametrize(
    "layer",
    [
        Layer("Conv2d", 12, 900, (3, 2), groups=3),
        Layer("ConvTranspose2d", 4, 900, 3, groups=2),
        Layer("Embedding", 100, 30, padding_idx=3),
        Layer("LSTM", 7, 200, proj_size=5),
        Layer("GRUCell", 7, 300),
        Layer("MultiheadAttention", 512, 2, add_bias_kv=True),
        Layer("MultiheadAttention", 512, 2, kdim=3),
        *(Layer("BatchNorm2d", 3), Layer("LayerNorm", 3), Layer("GroupNorm", 1, 3), Layer("RMSNorm", 3)),
    ],
    ids=repr,
)
def test_starts_from_pytorchs_distribution(layer, torch):
    torch.manual_seed(0)
    for (name, ours), theirs in zip(layer(nn).state_dict().items(), layer(torch.nn).state_dict().values(), strict=True):
        got, want = (np.quantile(each.numpy(), [0.05, 0.5, 0.95]) for each in (ours, theirs))
        assert ours.numpy().dtype == theirs.numpy().dtype
        np.testing.assert_allclose(got, want, atol=0.2 * (want[2] - want[0]) / 2, err_msg=name)


@pytest.mark.parametrize(
    "layer",
    [
        *(Layer("Conv2d", 3, 4, 1, groups=2), Layer("Conv2d", 2, 2, 1, groups=0), Layer("Conv1d", 1, 1, 1, 2, "same")),
        *(Layer("Conv1d", 1, 1, 1, padding="full"), Layer("ConvTranspose2d", 1, 1, 1, padding_mode="reflect")),
        *(Layer("Dropout", 2), Layer("GroupNorm", 3, 4), Layer("Embedding", 3, 2, 3)),
        *(Layer("BatchNorm2d", 4), Layer("BatchNorm1d", 4, on=[IMAGES]), Layer("BatchNorm1d", 4, on=[ROWS[:1]])),
        *(
            Layer("LSTM", 4, 0),
            Layer("LSTM", 4, 2.0),
            Layer("LSTM", 4, 2, proj_size=2),
            Layer("GRU", 4, 2, proj_size=1),
        ),
        *(Layer("RNN", 4, 2, nonlinearity="elu"), Layer("RNN", 4, 2, 2, dropout=2), Layer("GRU", 5, 2)),
        *(Layer("GRU", 6, 2, on=[IMAGES]), Layer("GRU", 4, 2, on=[ROWS[:0]]), Layer("GRU", 4, 2, on=[ROWS, ROWS])),
        *(Layer("GRUCell", 5, 2), Layer("GRUCell", 6, 2, on=[SEQUENCES]), Layer("GRUCell", 4, 2, on=[ROWS, ROWS])),
        *(Layer("MultiheadAttention", 5, 2), Layer("MultiheadAttention", 4, 0)),
        Layer("MultiheadAttention", 6, 2, on=[ROWS] * 3),
    ],
    ids=repr,
)
def test_refuses_as_pytorch_does(layer):
    both_raise(lambda T: layer(T.nn).double()(*map(T.tensor, layer.inputs)))


def test_class_weights_are_buffers():
    loss = nn.BCEWithLogitsLoss(dt.ones(2), pos_weight=dt.ones(2)).double()
    assert {name: each.dtype for name, each in loss.state_dict().items()} == {
        "weight": dt.float64,
        "pos_weight": dt.float64,
    }


def test_the_padding_row_starts_at_zero_and_stays_there():
    table = nn.Embedding(4, 3, padding_idx=-1)
    optimizer = dt.optim.SGD(table.parameters(), lr=1)
    table(dt.tensor([3, 1, 3])).sum().backward()
    optimizer.step()
    assert table.weight[3].tolist() == [0, 0, 0]
    assert table.weight.grad.sum(1).tolist() == [0, 3, 0, 0]


def test_a_pretrained_table_is_frozen_and_keeps_its_padding_row():
    table = nn.Embedding.from_pretrained(dt.ones(2, 2), padding_idx=0)
    assert not table.weight.requires_grad
    assert table(dt.tensor(0)).tolist() == [1, 1]


def test_running_statistics_stay_out_of_the_graph_and_move_once_under_checkpoint():
    plain, checkpointed = nn.BatchNorm1d(4), nn.BatchNorm1d(4)
    x = dt.randn(5, 4, requires_grad=True)
    (plain(x).sin() + dt.utils.checkpoint.checkpoint(checkpointed, x).sin()).sum().backward()
    dt.testing.assert_close(checkpointed.state_dict(), plain.state_dict())
    dt.testing.assert_close(checkpointed.weight.grad, plain.weight.grad)
    assert int(plain.num_batches_tracked) == 1
    assert not any(each.requires_grad for each in plain.buffers())


def test_batch_norm_can_run_twice_before_one_backward():
    pair = twins(lambda nn: nn.Sequential(*[nn.BatchNorm1d(4), nn.Tanh()] * 2))
    twins_agree(pair, ROWS)
