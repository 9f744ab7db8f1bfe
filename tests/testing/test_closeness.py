import math

import numpy as np
import pytest

import difftool as dt

NAN, INF = math.nan, math.inf

# Each makes (actual, expected, options) with either library, beside what must come of it.
CASES = [
    (lambda t: (t.tensor([1.0]), t.tensor([1.00001]), {}), None),
    (lambda t: (t.tensor([1.0]), t.tensor([1.00002]), {}), AssertionError),
    (lambda t: (t.tensor(1.0, dtype=t.float64), t.tensor(1.000001, dtype=t.float64), {}), AssertionError),
    (lambda t: (t.tensor([1.0], dtype=t.float16), t.tensor([1.001], dtype=t.float16), {}), None),
    (lambda t: (t.tensor([2**60]), t.tensor([2**60 + 1]), {}), AssertionError),
    (lambda t: (t.tensor([1], dtype=t.uint8), t.tensor([2], dtype=t.uint8), {"rtol": 0, "atol": 1}), None),
    (lambda t: (t.tensor([True]), t.tensor([False]), {}), AssertionError),
    (lambda t: (t.tensor([1.0]), t.tensor([2.0]), {"rtol": 0.5, "atol": 0}), None),
    (lambda t: (t.tensor([2.0]), t.tensor([1.0]), {"rtol": 0.5, "atol": 0}), AssertionError),
    (lambda t: (t.tensor([1.0]), t.tensor([1.0]), {"rtol": 0.5}), ValueError),
    (lambda t: (t.tensor([1.0]), t.tensor([1.0]), {"rtol": -1, "atol": 0}), RuntimeError),
    (lambda t: (t.tensor([NAN]), t.tensor([NAN]), {}), AssertionError),
    (lambda t: (t.tensor([NAN, INF]), t.tensor([NAN, INF]), {"equal_nan": True}), None),
    (lambda t: (t.tensor([1.0]), t.tensor([INF]), {}), AssertionError),
    (lambda t: (t.tensor([1.0]), t.tensor(1.0), {}), AssertionError),
    (lambda t: (t.tensor([1.0]), t.tensor([1]), {}), AssertionError),
    (lambda t: (t.tensor([1.000001]), t.tensor([1]), {"check_dtype": False}), None),
    (lambda t: (t.ones(2, 2).T, t.ones(2, 2), {}), None),
    (lambda t: (t.ones(2, 2).T, t.ones(2, 2), {"check_stride": True}), AssertionError),
    (lambda t: (t.ones(0), t.ones(0), {}), None),
    (lambda t: (t.ones(2, requires_grad=True) * 1, t.ones(2), {}), None),
    (lambda t: (t.tensor(1.0), 1.0, {}), TypeError),
    (lambda t: (t.ones(2), np.ones(2, "float32"), {}), TypeError),
    (lambda t: (t.ones(2), None, {}), AssertionError),
    (lambda t: (np.ones(2), np.ones(2) + 1e-9, {}), None),
    (lambda t: (np.array(1.0), np.array(NAN), {"equal_nan": True}), AssertionError),
    (lambda t: (1.0, 1.0 + 1e-9, {}), None),
    (lambda t: (1, 1.0, {}), AssertionError),
    (lambda t: (1, 1.0, {"check_dtype": False}), None),
    (lambda t: (np.float32(0.5), 0.5, {}), None),
    (lambda t: (1.0, INF, {}), AssertionError),
    (lambda t: (True, np.False_, {}), AssertionError),
    (lambda t: ("a", "a", {}), TypeError),
    (lambda t: ([t.ones(1), None, 2], (t.ones(1), None, 2), {}), None),
    (lambda t: ([1], [1, 2], {}), AssertionError),
    (lambda t: ([1, "a"], [2, "a"], {}), TypeError),
    (lambda t: ({"a": 1}, {"b": 1}, {}), AssertionError),
    (lambda t: ({"a": [1.0]}, {"a": [1.5]}, {}), AssertionError),
]


def outcome(library, case):
    actual, expected, options = case(library)
    try:
        library.testing.assert_close(actual, expected, **options)
    except Exception as error:
        return type(error)


@pytest.mark.parametrize(("case", "expected"), CASES)
def test_outcome(case, expected):
    assert outcome(dt, case) is expected


def test_pytorch_agrees_on_every_case():
    torch = pytest.importorskip("torch")
    assert [outcome(torch, case) for case, _ in CASES] == [expected for _, expected in CASES]


def test_the_message_says_where_and_by_how_much():
    with pytest.raises(AssertionError) as caught:
        dt.testing.assert_close({"w": dt.tensor([[1.0, 2.5]])}, {"w": dt.tensor([[1.0, 2.0]])})
    for part in ("1 / 2 (50.0%)", "difference: 0.5 at index (0, 1)", "2.0 was expected and 2.5 found", "item ['w']"):
        assert part in str(caught.value)


def test_the_message_can_be_replaced_or_added_to():
    with pytest.raises(AssertionError, match=r"^mine$"):
        dt.testing.assert_close(1, 2, msg="mine")
    with pytest.raises(AssertionError, match=r"^step 3: Scalars are not equal"):
        dt.testing.assert_close(1, 2, msg=lambda said: f"step 3: {said}")


def test_subclasses_and_devices():
    class Subclass(np.ndarray):
        pass

    dt.testing.assert_close(np.ones(1).view(Subclass), np.ones(1))
    with pytest.raises(TypeError):
        dt.testing.assert_close(np.ones(1).view(Subclass), np.ones(1), allow_subclasses=False)
    dt.testing.assert_close(dt.ones(1, device="cpu:1"), dt.ones(1), check_device=False)
    with pytest.raises(AssertionError, match="'device'"):
        dt.testing.assert_close(dt.ones(1, device="cpu:1"), dt.ones(1))
