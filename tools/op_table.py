"""Write docs/ops.md from the ops' declarations. Run it after adding or changing an op: python tools/op_table.py"""

import ast
import importlib
import inspect
import sys
from collections import defaultdict
from pathlib import Path
from pkgutil import walk_packages

from difftool import ops
from difftool._files import write_atomically
from difftool.core.op import Op

PAGE = Path(__file__).parents[1] / "docs" / "ops.md"

INTRODUCTION = """\
# Ops

An op is one node of a graph. `python tools/op_table.py` writes this page from the declarations in `difftool/ops`.
A function that is not listed, such as `einsum` or `addmm`, is composed of these ops. Some ops have no public function
and appear only inside a derivative.

| column | meaning |
|---|---|
| op | The name that pictures and errors show. Where ops share a name, their keys follow in brackets. |
| result | What it computes, which the gradients call `out`. |
| gradients | Each input's gradient, given the result's gradient `grad`. The engine sums it over broadcast axes. |
| keeps | The arrays that a node saves for backward when all its inputs are tracked. With fewer it may save less. |
| checkpointing | Whether `dt.checkpointing("balanced")` stores the result or rebuilds it. |

Every op with gradients also has forward mode. Its derivatives are written in ops, so they can be differentiated too.
"""


def families() -> dict[str, list[Op]]:
    """The built-in ops, under the name of the file that declares them."""
    found: dict[str, list[Op]] = defaultdict(list)
    seen: set[str] = set()
    for info in walk_packages(ops.__path__, f"{ops.__name__}."):
        module = importlib.import_module(info.name)
        imported = _imported(info.name)
        for op in _ops_in([value for name, value in vars(module).items() if name.isupper() and name not in imported]):
            if op.key not in seen:
                seen.add(op.key)
                found[info.name.removeprefix(f"{ops.__name__}.")].append(op)
    return dict(sorted(found.items(), key=lambda item: ("." in item[0], item[0])))


def _ops_in(value: object) -> list[Op]:
    """An op, or those in a table of them."""
    if isinstance(value, Op):
        return [value]
    members = value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else ()
    return [op for member in members for op in _ops_in(member)]


def _imported(module: str) -> set[str]:
    tree = ast.parse(inspect.getsource(sys.modules[module]))
    return {
        alias.asname or alias.name for each in tree.body if isinstance(each, ast.ImportFrom) for alias in each.names
    }


def kept(op: Op) -> list[str]:
    count = len(op.inputs)
    plan = op.plan((1 << count) - 1, count)
    names = [*op.inputs, *op.residuals, "out"]
    return [names[slot] for slot in sorted(set(plan.reads))] if plan else []


def code(text: str) -> str:
    return "`" + text.replace("|", "\\|") + "`"


def row(op: Op) -> str:
    name = code(op.name) if op.key == op.name else f"{code(op.name)} ({op.key})"
    gradients = [f"{each}: {code(op.shown[each])}" for each in op.inputs if each in op.differentiable]
    cells = [
        name,
        code(op.shown["out"]) if "out" in op.shown else "",
        "<br>".join(gradients) or "none",
        ", ".join(kept(op)) or "nothing" * bool(gradients),
        ("rebuilt" if op.rebuilt else "stored") * bool(gradients),
    ]
    return f"| {' | '.join(cells)} |"


def page() -> str:
    lines = [INTRODUCTION]
    for family, members in families().items():
        title = family.replace("nn.", "layers: ").replace("_", " ").capitalize()
        lines += [f"## {title}", "", "| op | result | gradients | keeps | checkpointing |", "|---|---|---|---|---|"]
        lines += [*map(row, sorted(members, key=lambda op: (op.name, op.key))), ""]
    return "\n".join(lines)


if __name__ == "__main__":
    write_atomically(PAGE, page())
