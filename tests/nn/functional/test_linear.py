import numpy as np
import pytest

import difftool as dt
import difftool.nn.functional as F
from tests.harness import normal
from tests.nn.against_torch import Constant, agrees, combinations, refuses

IDS = np.array([[4, 0, 4], [1, 4, 0]])


@pytest.mark.parametrize("batch", [(), (1,), (5,), (0,), (2, 5), (2, 0, 3)])
@pytest.mark.parametrize(("inputs", "outputs"), [(3, 4), (1, 1), (0, 2), (2, 0)])
def test_linear(batch, inputs, outputs):
    x, weight = normal(*batch, inputs), normal(outputs, inputs, seed=1)
    agrees("linear", x, weight)
    agrees("linear", x, weight, normal(outputs))


def test_linear_with_unusual_operands():
    agrees("linear", normal(5, 3), normal(3))
    agrees("linear", normal(5, 3), normal(4, 3), normal(5, 1))
    agrees("linear", normal(5, 3), normal(4, 3), np.asarray(normal()))
    agrees("linear", IDS, IDS, IDS[:, 0].copy())
    agrees("linear", normal(5, 3).astype("float16"), normal(4, 3).astype("float16"))


def test_linear_refusals():
    refuses("linear", normal(5, 2), normal(4, 3))
    refuses("linear", np.asarray(normal()), normal(4, 1))
    refuses("linear", normal(5, 3), normal(2, 4, 3))
    refuses("linear", normal(5, 3), normal(4, 3), normal(3))
    refuses("linear", normal(5, 3), normal(4, 3).astype("float32"))
    refuses("linear", [1.0], normal(4, 1))


def test_a_layer_of_the_wrong_width_is_named_with_its_shapes():
    with pytest.raises(RuntimeError, match=r"linear: .*3 in_features.*\(5, 2\).*\(4, 3\)"):
        F.linear(dt.zeros(5, 2), dt.zeros(4, 3))


@pytest.mark.parametrize("ids", [IDS, IDS.astype("int32"), np.array(4), IDS[:0]], ids=["ids", "int32", "0-d", "empty"])
def test_embedding_sums_repeats_and_spares_the_padding_row(ids):
    for options in combinations(padding_idx=[None, 0, 4, -1], scale_grad_by_freq=[False, True]):
        agrees("embedding", ids, normal(5, 2), **options)


def test_max_norm_shortens_only_the_rows_looked_up():
    agrees("embedding", IDS, normal(5, 3), max_norm=1.2, norm_type=1.0)
    table = dt.tensor([[3.0, 4.0], [0.3, 0.4], [6.0, 8.0]], requires_grad=True)
    F.embedding(dt.tensor([0, 1, 0]), table, max_norm=1.0)
    np.testing.assert_allclose(table.tolist(), [[0.6, 0.8], [0.3, 0.4], [6, 8]], rtol=1e-5)


def test_embedding_refusals():
    refuses("embedding", np.array([5]), normal(5, 2))
    refuses("embedding", np.array([-1]), normal(5, 2))
    refuses("embedding", Constant([1.0]), normal(5, 2))
    refuses("embedding", IDS, normal(5))
    refuses("embedding", IDS, normal(5, 2), padding_idx=5)
    with pytest.raises(NotImplementedError, match="sparse"):
        F.embedding(dt.tensor(IDS), dt.zeros(5, 2), sparse=True)


def test_one_hot():
    agrees("one_hot", IDS)
    agrees("one_hot", np.array(1), num_classes=7)
    agrees("one_hot", IDS[:0], num_classes=2)
    for ids, classes in ((IDS, 4), (-IDS, -1), (IDS[:0], -1), (IDS.astype("int32"), 5)):
        refuses("one_hot", ids, classes)
