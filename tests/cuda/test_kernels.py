"""The tuned kernels against the CPU, at sizes that take several blocks and leave some threads idle."""

import math

import numpy as np
import pytest

import difftool as dt
import difftool.nn.functional as F
from difftool.backends.devices import backend_for
from tests.harness import Sample, gradients_of, normal, values, weighted_sum

SHAPES = [(1, 1), (301, 3), (5, 1500), (3, 70, 45), (2, 300, 2)]


def compare(device, function, *inputs, constant=()):
    sample = Sample("", function, *inputs, constant=constant)
    for dtype, tolerance in ((dt.float32, 3e-4), (dt.float64, 1e-9)):
        found = []
        for where in (device, "cpu"):
            tensors = sample.tensors(where, dtype=dtype)
            outputs = sample.run(tensors)
            found.append([*outputs, *gradients_of(sample, tensors, weighted_sum(outputs))])
        for got, want in zip(*found, strict=True):
            np.testing.assert_allclose(values(got), values(want), tolerance, tolerance, strict=True)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("function", [dt.softmax, dt.log_softmax])
def test_softmax(device, function, shape):
    compare(device, lambda x: (function(x, 1), function(x.mT, 0)), 5 * normal(*shape))


def test_softmax_of_extremes(device):
    rows = [[1e4, 0, -1e4], [0, -math.inf, 1], [-math.inf] * 3, [math.inf, 0, 1], [0, math.nan, 1]]
    compare(device, lambda x: (x.softmax(1), x.log_softmax(1), x[0, 0].softmax(0)), np.array(rows))


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
def test_cross_entropy(device, shape, reduction):
    target = np.random.default_rng(0).integers(-1, shape[1], (shape[0], *shape[2:]))
    target[target < 0] = -100

    def losses(x, target, weight):
        return [F.cross_entropy(x, target, each, reduction=reduction) for each in (None, weight)]

    compare(device, losses, 3 * normal(*shape), target, np.exp(normal(shape[1])), constant=[2])


def test_cross_entropy_with_everything_ignored(device):
    compare(device, F.cross_entropy, normal(3, 4), np.full(3, -100))


@pytest.mark.parametrize("shape", [(2, 4), (700, 6), (9, 4, 31, 33)], ids=str)
def test_norms(device, shape):
    def norms(x, weight, bias, row_weight):
        mean, var = bias.detach().clone(), weight.detach().exp()
        trained = F.batch_norm(x, mean, var, weight, bias, training=True, eps=0.01)
        others = [F.group_norm(x, 2, weight, bias, eps=0.01), F.layer_norm(x, shape[-1:], row_weight)]
        return trained, mean, var, F.batch_norm(x, mean, var, weight, bias), *others

    compare(device, norms, normal(*shape) + 3, normal(shape[1]), normal(shape[1], seed=1), normal(shape[-1], seed=2))


def test_a_long_single_precision_sum_does_not_drift(device):
    assert dt.full((200_000, 2), 0.1, device=device).mean(0).tolist() == pytest.approx([0.1, 0.1], rel=3e-7)


def test_philox_gives_its_published_answer(device):
    backend = backend_for(device)
    out, everything = backend.xp.empty((1,), np.int64), np.uint64(2**64 - 1)
    arguments = [np.uint64(0), np.int64(1), out, np.int64(0), everything, everything]
    backend.xp.launch("random.cu", np.dtype("float32"), "draw_integers", (1,), 32, arguments)
    assert backend.to_host(out).item() == 0x6627E8D5_E169C58D


@pytest.mark.parametrize("dtype", [dt.float32, dt.float64])
def test_random_numbers_have_their_distributions(device, dtype):
    from scipy import stats

    uniform, gaussian = (values(draw(20_000, dtype=dtype, device=device)) for draw in (dt.rand, dt.randn))
    assert uniform.min() >= 0 and uniform.max() < 1 and abs(np.corrcoef(uniform[1:], uniform[:-1])[0, 1]) < 0.03
    assert stats.kstest(uniform, "uniform").pvalue > 1e-3 and stats.kstest(gaussian, "norm").pvalue > 1e-3
    counts = np.bincount(values(dt.randint(-2, 3, (20_000,), device=device)) + 2)
    assert len(counts) == 5 and stats.chisquare(counts).pvalue > 1e-3
    dropped = values(F.dropout(dt.ones(20_000, dtype=dtype, device=device), 0.75))
    assert set(dropped) == {0, 4} and dropped.mean() == pytest.approx(1, abs=0.05)


def test_random_streams_are_seeded_saved_and_separate(device):
    def draw(**options):
        return dt.rand(5, device=device, **options).tolist()

    dt.cuda.manual_seed_all(3)
    on_cpu, first = dt.get_rng_state(), draw()
    assert draw() != first and dt.get_rng_state().equal(on_cpu)
    dt.manual_seed(3)
    assert draw() == first
    generator = dt.Generator(device).manual_seed(1)
    state = generator.get_state()
    assert draw(generator=generator) == draw(generator=generator.set_state(state))


@pytest.mark.parametrize("dtype", [dt.bool, dt.uint8, dt.int16, dt.int64, dt.float16])
def test_scatter_combines_repeats_in_every_dtype(device, dtype):
    def scattered(where):
        x, index = dt.tensor([1, 0, 3], dtype=dtype, device=where), dt.tensor([2, 1, 2, 2], device=where)
        source = dt.tensor([2, 3, 1, 5], dtype=dtype, device=where)
        return x.scatter_add(0, index, source).tolist(), x.scatter(0, index, 2, reduce="multiply").tolist()

    assert scattered(device) == scattered("cpu")
