import runpy
import subprocess
import sys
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
    # In a new process, because other tests declare ops of their own.
    script = "import difftool.nn.functional, difftool.core.op as op; print(*op.registry)"
    declared = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert len(listed) == len(set(listed))
    assert "conv2d" in declared
    assert set(declared) <= set(listed)


def test_a_row_says_what_the_derivative_reads(tool):
    assert tool["row"](registry["exp"]) == "| `exp` | `exp(x)` | x: `grad * out` | out | rebuilt |"
    assert tool["row"](registry["bitwise_or"]) == "| `bitwise_or` | `x \\| y` | none |  |  |"
    assert [tool["kept"](registry[key]) for key in ("add", "matmul", "max_dim")] == [[], ["a", "b"], ["indices"]]
