import pytest

import difftool as dt
from tests.ops.differential import both_refuse, both_run, draw

TARGETS = [{"size": 7}, {"size": 2}, {"size": 5}, {"scale_factor": 2}, {"scale_factor": 0.7}, {"scale_factor": 1.5}]
BLENDING = [("linear", (5,)), ("bilinear", (5, 3)), ("bicubic", (5, 3)), ("trilinear", (2, 5, 3))]


@pytest.mark.parametrize("target", [*TARGETS, {"scale_factor": 1.7, "recompute_scale_factor": True}], ids=str)
def test_every_mode(target):
    for mode, shape in BLENDING:
        for corners in (False, True):
            how = {**target, "mode": mode, "align_corners": corners}
            both_run(lambda T, x, how=how: T.nn.functional.interpolate(x, **how), draw((2, 2, *shape)))
    for mode in ("nearest", "nearest-exact", "area"):
        both_run(lambda T, x, mode=mode: T.nn.Upsample(**target, mode=mode)(x), draw((2, 2, 5, 3)))


@pytest.mark.parametrize(
    "how",
    [{}, {"size": 2, "scale_factor": 2}, {"size": (2, 2, 2)}, {"size": 0}, {"size": 2, "mode": "linear"}],
    ids=str,
)
def test_bad_arguments(how):
    both_refuse(lambda T, x: T.nn.functional.interpolate(x, **how), draw((1, 1, 3, 3)))


def test_antialiasing_is_refused():
    with pytest.raises(NotImplementedError, match="antialias"):
        dt.nn.functional.interpolate(dt.ones(1, 1, 4, 4), 2, mode="bilinear", antialias=True)


@pytest.mark.parametrize("factor", [1.1, 1.2, 2.1])
@pytest.mark.parametrize("mode", ["nearest", "bicubic"])
def test_a_fraction_of_the_factor_that_adds_no_element(mode, factor):
    def resize(T, x):
        return T.nn.functional.interpolate(x, scale_factor=factor, mode=mode)

    for shape in [(1, 1, 4, 4), (1, 1, 4, 8)]:
        both_run(resize, draw(shape), order=0)  # PyTorch's bicubic gradient is not that of its own result here.
    assert dt.autograd.gradcheck(lambda x: resize(dt, x), dt.tensor(draw((1, 1, 4, 4)), requires_grad=True))
