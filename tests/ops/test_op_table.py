import runpy
from pathlib import Path

import pytest

from difftool.core.op import registry


@pytest.fixture(scope="module")
def tool():
    return runpy.run_path(str(Path(__file__).parents[2] / "tools" / "op_table.py"))


def test_the_page_is_current(tool):
    assert tool["PAGE"].read_text(encoding="utf-8") == tool["page"](), "run: python tools/op_table.py"


def test_every_built_in_op_is_listed_once(tool):
    listed = [op.key for members in tool["families"]().values() for op in members]
    assert sorted(listed) == sorted(key for key, op in registry.items() if op.trusted)


def test_a_row_says_what_the_derivative_reads(tool):
    assert tool["row"](registry["exp"]) == "| `exp` | `exp(x)` | x: `grad * out` | out | rebuilt |"
    assert tool["row"](registry["bitwise_or"]) == "| `bitwise_or` | `x \\| y` | none |  |  |"
    assert [tool["kept"](registry[key]) for key in ("add", "matmul", "max_dim")] == [[], ["a", "b"], ["indices"]]
