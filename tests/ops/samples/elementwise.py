import numpy as np

import difftool as dt
from tests.harness import Sample, normal, uniform

ON_THE_UNIT_INTERVAL = "log log1p log2 log10 sqrt rsqrt reciprocal asin acos"
ANYWHERE = (
    "exp expm1 erf sigmoid sin cos atan sinh cosh tanh neg abs square relu floor ceil round trunc sign nan_to_num"
)
BINARY = "add sub mul div atan2 logaddexp maximum minimum remainder floor_divide"
TESTS_OF_ONE = "isnan isinf isfinite logical_not"
TESTS_OF_TWO = "eq ne lt le gt ge isclose logical_and logical_or"
INTEGERS = np.array([[7, -3, 2], [0, 5, -8]]), np.array([2, 3, 1])


def each(names, *inputs, **options):
    return [Sample(name, getattr(dt, name), *inputs, **options) for name in names.split()]


SAMPLES = [
    *each(f"{ON_THE_UNIT_INTERVAL} tan", uniform(0.1, 0.9, 2, 3)),
    *each(ANYWHERE, 2 * normal(2, 3)),
    *each(BINARY, 3 * normal(2, 1, 3), uniform(0.5, 2, 4, 1) * np.array([[1], [-1], [1], [-1]])),
    *each(TESTS_OF_ONE, np.array([0, 1, np.inf, np.nan]), order=0),
    *each(TESTS_OF_TWO, np.array([[0.0], [1.0]]), np.array([0.0, 0.5, 1.0]), order=0),
    Sample("pow", dt.pow, uniform(0.5, 2, 2, 1, 3), normal(4, 1)),
    Sample("pow of a negative base", lambda x: (x**3, x**-2, x**0, x**1), -uniform(0.5, 2, 3)),
    Sample("pow at zero", lambda x: (x**0, x**1, x**2, x**3), np.zeros(2)),
    Sample("numbers", lambda x: 2 / x - x**3 * 0.5 + 2**x + (1 - x) + 5 % x, uniform(1.3, 1.6)),
    Sample("alpha", lambda x, y: (x.add(y, alpha=2), x.sub(y, alpha=0.5)), normal(2, 3), normal(3)),
    Sample("div rounded", lambda x: [x.div(0.3, rounding_mode=mode) for mode in ("floor", "trunc")], normal(4)),
    Sample("round to decimals", lambda x: x.round(decimals=1), normal(4)),
    Sample("lerp", dt.lerp, normal(2, 3), normal(3), uniform(-0.5, 1.5, 2, 3)),
    Sample("where", lambda x, y: (dt.where(x > 0, x, y), dt.where(y > 0, 2.0, x)), normal(2, 3), normal(3)),
    Sample("masked_fill", lambda x, v: (x.masked_fill(x[0] > 0, v), x.masked_fill(x < 0, 3)), normal(2, 4), normal()),
    Sample("clamp", lambda x: (x.clamp(-0.5, 0.5), x.clamp(min=0), x.clip(max=0.1)), normal(8)),
    Sample(
        "clamp by tensors",
        lambda x, low, high: (x.clamp(low, high), x.clamp(min=low), x.clamp(max=high)),
        *(normal(4, 6), normal(6) - 0.5, normal(4, 1) + 0.5),
    ),
    Sample("integers", lambda i, j: (i**j, i // j, i % j, i.div(j, rounding_mode="trunc")), *INTEGERS, order=0),
    Sample("bits", lambda i, j: (i & j, i | j, i ^ j, ~i, i << j, i >> j), *INTEGERS, order=0),
]
