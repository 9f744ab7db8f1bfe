import numpy as np
import pytest

import difftool as dt
import difftool.nn.functional as F
from difftool.ops.nn import convolution
from tests.harness import normal
from tests.nn.against_torch import agrees, refuses


def random_geometry(seed, axes):
    rng = np.random.default_rng([seed, axes])
    kernel, stride, dilation = (tuple(rng.integers(1, top, axes).tolist()) for top in (4, 4, 3))
    padding = tuple(rng.integers(0, 4, axes).tolist())
    groups, inputs, outputs = rng.integers(1, 4, 3).tolist()
    batch = [(), (0,), (1,), (3,)][seed % 4]
    options = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    return rng, batch, inputs, outputs, kernel, options


@pytest.mark.parametrize("axes", [1, 2, 3])
def test_random_convolutions(axes):
    for seed in range(32):
        rng, batch, inputs, outputs, kernel, options = random_geometry(seed, axes)
        reach = zip(kernel, options["dilation"], options["padding"])
        size = [max(1, d * (k - 1) + 1 - 2 * p) + int(rng.integers(5)) for k, d, p in reach]
        groups = options["groups"]
        x, weight = normal(*batch, inputs * groups, *size), normal(outputs * groups, inputs, *kernel)
        agrees(f"conv{axes}d", x, weight, normal(outputs * groups) if seed % 3 else None, **options)


@pytest.mark.parametrize("axes", [1, 2])
def test_random_transposed_convolutions(axes):
    for seed in range(32):
        rng, batch, inputs, outputs, kernel, options = random_geometry(seed, axes)
        extra = tuple(int(rng.integers(max(s, d))) for s, d in zip(options["stride"], options["dilation"]))
        size, groups = [2 * p + int(rng.integers(1, 4)) for p in options["padding"]], options["groups"]
        x, weight = normal(*batch, inputs * groups, *size), normal(inputs * groups, outputs, *kernel)
        bias = normal(outputs * groups) if seed % 3 else None
        agrees(f"conv_transpose{axes}d", x, weight, bias, output_padding=extra, **options)


@pytest.mark.parametrize("kernel", [(3, 3), (2, 4), (1, 2)])
def test_named_padding(kernel):
    for padding in ("same", "valid"):
        agrees("conv2d", normal(2, 2, 6, 7), normal(3, 2, *kernel), padding=padding, dilation=(2, 1))


def test_other_dtypes():
    for dtype in ("float32", "float16", "int64"):
        agrees("conv2d", (normal(2, 2, 4, 4) * 2).astype(dtype), (normal(3, 2, 2, 2) * 2).astype(dtype))


def test_a_batch_that_is_unfolded_in_parts(monkeypatch):
    monkeypatch.setattr(convolution, "_COLUMN_BYTES", 2 * 2 * 9 * 16 * 8)
    agrees("conv2d", normal(5, 2, 4, 4), normal(3, 2, 3, 3), normal(3), padding=1)


def test_the_layout_in_memory_does_not_matter():
    results = []
    for arrange in (lambda t: t, lambda t: t.contiguous()):
        x, weight = (dt.tensor(each, requires_grad=True) for each in (normal(2, 5, 6, 4), normal(2, 3, 2, 4)))
        y = F.conv2d(arrange(x.permute(0, 3, 1, 2)), arrange(weight.permute(3, 2, 1, 0)), padding=1, groups=2)
        y.mT.square().sum().backward()
        results.append([y.detach(), x.grad, weight.grad])
    dt.testing.assert_close(*results)


def test_a_penalty_on_the_input_gradient_reaches_the_weights(torch):
    def penalty_gradients(T):
        shapes = (2, 2, 7, 6), (4, 1, 3, 2), (4, 3, 2, 2)
        x, first, second = (T.tensor(normal(*shape), requires_grad=True) for shape in shapes)
        hidden = T.nn.functional.conv2d(x, first, stride=(3, 2), padding=1, groups=2).tanh()
        score = T.nn.functional.conv_transpose2d(hidden, second, stride=2).square().sum()
        (slope,) = T.autograd.grad(score, x, create_graph=True)
        return [each.numpy() for each in T.autograd.grad(slope.square().sum(), [x, first, second])]

    dt.testing.assert_close(penalty_gradients(dt), penalty_gradients(torch))


def test_refusals():
    x, weight = normal(1, 4, 5, 5), normal(4, 4, 3, 3)
    for name in ("conv2d", "conv_transpose2d"):
        for options in ({"stride": 0}, {"padding": -1}, {"groups": 3}, {"groups": 0}, {"stride": (1, 1, 1)}):
            refuses(name, x, weight, **options)
        refuses(name, x, weight, stride=1.5)
        refuses(name, x[0, 0], weight)
        refuses(name, x[:, :3], weight)
        refuses(name, x, weight[0])
        refuses(name, x, weight, normal(3))
        refuses(name, x, weight.astype("float32"))
    refuses("conv2d", x, weight, dilation=3)
    refuses("conv2d", x, weight, padding="same", stride=2)
    refuses("conv2d", x, weight, padding="full")
    refuses("conv_transpose2d", x, weight, output_padding=1)
    refuses("conv_transpose2d", x, weight, padding=5)
