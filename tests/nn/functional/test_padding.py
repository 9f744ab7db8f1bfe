import numpy as np
import pytest

from tests.harness import normal
from tests.nn.against_torch import agrees, refuses

WIDTHS = [(0, 0), (1, 2), (3, 0), (-1, 2), (2, -1), (-1, -2), (1, 0, 2, 1), (-1, 1, 1, -1)]


@pytest.mark.parametrize("mode", ["constant", "reflect", "replicate", "circular"])
def test_modes(mode):
    for widths in WIDTHS:
        agrees("pad", normal(2, 3, 4), widths, mode)
        agrees("pad", normal(0, 3, 4), widths[:2], mode)
    agrees("pad", normal(2, 2, 3, 4), (1, 2, 0, 1, 1, 1), mode)
    agrees("pad", np.arange(4).reshape(1, 4), (1, 2), mode)


def test_constants():
    for value in (2.5, -np.inf, 7):
        agrees("pad", normal(2, 3), (1, 0, -2, 3), value=value)
    agrees("pad", np.arange(3), (1, 1), value=2.9)
    agrees("pad", np.array([False]), (1, 1), value=1)
    agrees("pad", np.asarray(normal()), ())


def test_refusals():
    x = normal(2, 3, 4)
    for widths in ((1,), (1,) * 8, (-3, -2), (-5, 4)):
        refuses("pad", x, widths)
    refuses("pad", x, (4, 0), "reflect")
    refuses("pad", x, (5, 0), "circular")
    refuses("pad", x, (1, 1), "mirror")
    refuses("pad", x, (1, 1), "replicate", 2.0)
    refuses("pad", normal(4), (1, 1), "reflect")
