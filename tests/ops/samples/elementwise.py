import difftool as dt
from tests.harness import Sample, normal, uniform

UNARY = "exp expm1 log log1p log2 log10 sqrt erf sigmoid sin cos tan asin acos atan sinh cosh tanh neg abs square relu"
BINARY = "add sub mul div pow atan2 maximum minimum"

SAMPLES = [
    *(Sample(name, getattr(dt, name), uniform(0.1, 0.9, 2, 3)) for name in [*UNARY.split(), "floor", "sign"]),
    *(Sample(name, getattr(dt, name), uniform(0.5, 2, 2, 1, 3), uniform(0.5, 2, 4, 1)) for name in BINARY.split()),
    Sample("where", lambda x, y: dt.where(x > 0, x, y), normal(2, 3), normal(3)),
    Sample("numbers", lambda x: 2 / x - x**3 * 0.5 + 2**x, uniform(1, 2)),
    Sample("sum", lambda x: (x.sum(), x.sum((0, -1), keepdim=True), x.mean(1)), normal(2, 3, 2)),
    Sample("matmul", lambda a, b, v: (a @ b, a @ v, v @ b, v @ v), normal(2, 4, 3), normal(3, 2), normal(3)),
]
