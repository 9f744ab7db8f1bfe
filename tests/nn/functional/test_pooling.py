import numpy as np
import pytest

import difftool as dt
import difftool.nn.functional as F
from tests.harness import normal
from tests.nn.against_torch import agrees, combinations, refuses

WINDOWS = [
    each
    for each in combinations(kernel_size=[1, 2, 3], stride=[None, 1, 2, 4], padding=[0, 1], ceil_mode=[False, True])
    if each["padding"] <= each["kernel_size"] // 2
]


@pytest.mark.parametrize("shape", [(2, 2, 6, 7), (1, 5, 8), (0, 2, 5, 5)])
def test_max_pooling_with_ties(shape):
    x = normal(*shape).round()
    for window in WINDOWS:
        agrees("max_pool2d", x, dilation=(1, 2), return_indices=True, **window)
        agrees("max_pool1d", x[..., 0, :], dilation=2, return_indices=True, **window)


@pytest.mark.parametrize("shape", [(2, 2, 6, 7), (1, 3, 4), (0, 2, 5, 5)])
def test_average_pooling_divides_alike_in_both_directions(shape):
    x = normal(*shape)
    for window in WINDOWS:
        for include in (False, True):
            agrees("avg_pool2d", x, count_include_pad=include, **window)
            agrees("avg_pool1d", x[..., 0, :], count_include_pad=include, **window)
    agrees("avg_pool2d", x, (3, 2), (1, 2), (1, 0), divisor_override=-5)


def test_max_pooling_of_infinities_and_nan():
    x = np.array([[[-np.inf, -np.inf, np.nan, 1, np.nan], [-np.inf, -np.inf, np.nan, np.inf, 2]]])
    agrees("max_pool2d", x, 2, 1, 1, return_indices=True)


def test_pooling_other_dtypes():
    x = (normal(1, 4, 5) * 9).astype("int64")
    agrees("avg_pool2d", x, 2, padding=1)
    for dtype in ("int64", "int8", "float16", "float32"):
        agrees("max_pool2d", x.astype(dtype), 2, padding=1)


@pytest.mark.parametrize("size", [1, 3, (2, 7), (9, 4), (None, 2)])
def test_adaptive_pooling(size):
    for shape in [(2, 3, 5, 7), (2, 1, 4), (0, 2, 3, 3)]:
        agrees("adaptive_avg_pool2d", normal(*shape), size)
    if isinstance(size, int):
        agrees("adaptive_avg_pool1d", normal(2, 3, 7), size)


@pytest.mark.parametrize("name", ["max_pool2d", "avg_pool2d"])
def test_refusals(name):
    x = normal(1, 2, 4, 4)
    for window in ((5,), (0,), (2, 0), (2, 1, 2), (2, 1, -1), ((2, 2, 2),), (2.0,)):
        refuses(name, x, *window)
    refuses(name, x[:, :0], 2)


def test_a_window_of_nothing_but_padding_is_refused():
    with pytest.raises(RuntimeError, match="misses the input"):
        F.max_pool1d(dt.zeros(1, 2), 2, padding=1, dilation=3)
