"""How numbers, shapes, names and formulas are written for a reader."""

import functools
import math
import re
import unicodedata
from collections.abc import Mapping
from typing import Any, TypeAlias

from difftool.observe.recording import Operand, RecordedNode
from difftool.observe.values import Summary, Value, norm_of, rms_of

Json: TypeAlias = dict[str, Any]
Nodes: TypeAlias = Mapping[int, RecordedNode]

_SYMBOLS = {"add": "+", "sub": "−", "mul": "×", "div": "÷", "pow": "^", "matmul": "@", "neg": "−"}
_BINDING = {"add": 1, "sub": 1, "neg": 1, "mul": 2, "div": 2, "matmul": 2, "pow": 3}
_TIGHTEST = 4
_DEEPEST_NAME, _LONGEST_NAME, _MOST_ARGUMENTS = 3, 13, 5
_OPERATORS = {" * ": " · ", " - ": " − ", " ** ": "^", "**": "^"}
_NAME_OR_OPERATOR = re.compile(r"(?<![\w.])[a-zA-Z_]\w*(?!\w|=[^=])|" + "|".join(map(re.escape, _OPERATORS)), re.ASCII)
_NUMBERED_CELLS = (6, 6)  # a complete heat map up to this size has its numbers written in


def number(value: float, digits: int = 4) -> str:
    """
    >>> [number(value) for value in (2.0, -0.70710678, 1.2345e-5, 123456.0, float("nan"))]
    ['2', '-0.7071', '1.23e-5', '1.23e5', 'NaN']
    """
    if not math.isfinite(value):
        return "NaN" if math.isnan(value) else "inf" if value > 0 else "-inf"
    if value == 0:
        return "0"
    if 0.01 <= abs(value) < 99_999.5:
        return f"{value:.0f}" if abs(value) >= 10**digits - 1 else f"{value:.{digits}g}"
    mantissa, exponent = f"{value:.{max(digits - 2, 1)}e}".split("e")
    return f"{mantissa.rstrip('0').rstrip('.')}e{int(exponent)}"


def size(count: float) -> str:
    """
    >>> size(4), size(12_345), size(999_999)
    ('4 B', '12.3 kB', '1 MB')
    """
    for unit in ("B", "kB", "MB", "GB"):
        if count < 999.5:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:.3g} TB"


def duration(seconds: float) -> str:
    """
    >>> duration(2.5e-5), duration(0.01234), duration(3)
    ('25 µs', '12.3 ms', '3 s')
    """
    for unit, scale in (("µs", 1e6), ("ms", 1e3)):
        if seconds * scale < 999.5:
            return f"{round(seconds * scale, 1):.3g} {unit}"
    return f"{seconds:.3g} s"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def shape(sides: tuple[int, ...]) -> str:
    return f"[{'×'.join(map(str, sides))}]" if sides else "scalar"


def columns(text: str) -> float:
    """How wide text is in a monospaced font, in characters."""
    if text.isascii():
        return len(text)
    return sum(0 if unicodedata.combining(c) else 1.7 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text)


def clipped(text: str, length: int = 28) -> str:
    """Text for one line of a picture. Control characters, which XML cannot hold, become spaces."""
    text = text if len(text) <= length else text[: length - 1] + "…"
    return "".join(" " if unicodedata.category(c) in ("Cc", "Cs") or c in "\ufffe\uffff" else c for c in text)


def operation(node: RecordedNode) -> str:
    """An op in a few characters, with its Python number if it has one: `tanh`, `×`, `^2`, `1 −`."""
    if node.op == "leaf":
        return ""
    if node.op == "output":
        return f"[{node.output}]"
    symbol = _SYMBOLS.get(node.op)
    if symbol is None:
        return node.op + "_" * node.in_place
    symbol += "=" * node.in_place
    numbers = [operand.number for operand in node.operands]
    if len(numbers) == 2 and numbers[1] is not None:
        return f"{symbol}{'' if node.op == 'pow' else ' '}{number(numbers[1], 3)}"
    if len(numbers) == 2 and numbers[0] is not None:
        return f"{number(numbers[0], 3)} {symbol}"
    return symbol


def path(text: str) -> str:
    """A module path, where a bare number would read as an operand.

    >>> path("4.weight"), path("blocks.4")
    ('[4].weight', 'blocks.4')
    """
    return re.sub(r"^\d+(?=$|\.)", r"[\g<0>]", text)


def leaf_kind(node: RecordedNode) -> str:
    return "data" if node.role == "constant" and node.shape else node.role


def name(node: RecordedNode, nodes: Nodes) -> str:
    """What to call a node in a formula: its label, or else a short expression, or else its op."""
    text, binding = _spelled(node, nodes, _DEEPEST_NAME)
    return text if binding == _TIGHTEST else f"({text})"


def _spelled(node: RecordedNode, nodes: Nodes, depth: int) -> tuple[str, int]:
    """A name, and how tightly it binds."""
    if node.label:
        return path(node.label) if node.role == "parameter" else node.label, _TIGHTEST
    if node.role == "constant" and isinstance(node.value, float):
        return bracketed(node.value), _TIGHTEST
    if node.op == "leaf":
        return leaf_kind(node), _TIGHTEST
    if depth:
        text = expression(node, nodes, depth - 1, spaced=False)
        if len(text) <= _LONGEST_NAME and "…" not in text:
            return text, _BINDING.get(node.op, _TIGHTEST)
    return f"{node.op}(…)", _TIGHTEST


def expression(node: RecordedNode, nodes: Nodes, depth: int = _DEEPEST_NAME, *, spaced: bool = True) -> str:
    """What a node computes, in the user's names and with no more brackets than it needs."""
    arguments = [(operand.node, operand.number) for operand in node.operands] or [(id, None) for id in node.parents]
    parts = []
    for id, value in arguments[:_MOST_ARGUMENTS]:
        if id is not None:
            parts.append(_spelled(nodes[id], nodes, depth))
        elif value is not None:
            parts.append((number(value), _TIGHTEST if value >= 0 else 0))
    gap = " " if spaced else ""

    def bound(position: int, binding: int) -> str:
        text, its_binding = parts[position]
        return text if its_binding >= binding else f"({text})"

    if node.op == "output":
        return f"{bound(0, _TIGHTEST)}[{node.output}]"
    if node.op == "neg" and len(parts) == 1:
        return f"−{bound(0, _TIGHTEST)}"
    if node.op == "pow" and len(parts) == 2:
        return f"{bound(0, _TIGHTEST)}^{bound(1, _TIGHTEST)}"
    if node.op in _BINDING and len(parts) == 2:
        symbol, binding = {"mul": "·", "div": "/"}.get(node.op, _SYMBOLS[node.op]), _BINDING[node.op]
        return f"{bound(0, binding)}{gap}{symbol}{gap}{bound(1, binding + 1)}"
    texts = [text for text, _ in parts] + ["…"] * (len(arguments) > _MOST_ARGUMENTS)
    return f"{node.op}({f',{gap}'.join(texts)})"


def definition(node: RecordedNode, nodes: Nodes) -> str:
    """`h = tanh(z)`."""
    if node.op == "leaf":
        return node.label or leaf_kind(node)
    return f"{node.label} = {expression(node, nodes)}" if node.label else expression(node, nodes)


def operand_names(node: RecordedNode, nodes: Nodes) -> dict[str, str]:
    def spelled(operand: Operand) -> str:
        if operand.node is not None:
            return name(nodes[operand.node], nodes)
        return operand.name if operand.number is None else bracketed(operand.number)

    return {operand.name: spelled(operand) for operand in node.operands}


def bracketed(value: float) -> str:
    return f"({number(value)})" if value < 0 else number(value)


def formula(template: str, names: Mapping[str, str]) -> str:
    """
    >>> formula("grad * (1 - out * out)", {"grad": "∂L/∂h", "out": "h"})
    '∂L/∂h · (1 − h · h)'
    >>> formula("aᵀ @ grad", {"grad": "G", "a": "X"})
    'Xᵀ @ G'
    """
    return _NAME_OR_OPERATOR.sub(lambda match: _OPERATORS.get(match[0]) or names.get(match[0], match[0]), template)


@functools.lru_cache(maxsize=512)  # a value shows in its box, its card and several steps
def heat(summary: Summary) -> list[str]:
    """A preview as rows of digits, from 0 (most negative) through 4 (zero) to 8; `n` is NaN or infinite."""
    largest = max((abs(cell) for row in summary.preview for cell in row if math.isfinite(cell)), default=0) or 1

    def level(cell: float) -> str:
        if not math.isfinite(cell):
            return "n"
        # Only zero itself is blank, so that a dead unit can be told from a quiet one.
        return str(4 + int(math.copysign(max(round(4 * abs(cell) / largest), cell != 0), cell)))

    return ["".join(map(level, row)) for row in summary.preview]


def glance(value: Value | None, sides: tuple[int, ...]) -> Json:
    """A value as it shows in a box: its number, or its shape and a heat map."""
    if value is None:
        return {"text": shape(sides)}
    if isinstance(value, Summary):
        return {"text": shape(sides), "heat": heat(value), "bad": value.nans > 0}
    return {"text": number(value), "bad": not math.isfinite(value)}


def magnitude(value: Value) -> float | str:
    """The decimal logarithm of a gradient's typical element, or `zero` or `nan`, which no logarithm describes."""
    typical = rms_of(value)
    return "nan" if not math.isfinite(typical) else "zero" if typical == 0 else round(math.log10(typical), 2)


def derivative_glance(value: Value) -> Json:
    """A gradient or tangent as it shows in a box: its number, or ± its typical element and a heat map."""
    if not isinstance(value, Summary):
        return {"text": number(value), "magnitude": magnitude(value), "bad": not math.isfinite(value)}
    typical = rms_of(value)
    text = ("±" if 0 < typical < math.inf else "") + number(typical, 2)
    return {"text": text, "heat": heat(value), "magnitude": magnitude(value), "bad": not math.isfinite(typical)}


def in_full(value: Value | None, sides: tuple[int, ...] = ()) -> Json:
    """A value as it shows in the panel."""
    if not isinstance(value, Summary):
        return glance(value, sides)
    shown = glance(value, value.shape)
    rows = value.preview
    if value.complete and rows and len(rows) <= _NUMBERED_CELLS[0] and len(rows[0]) <= _NUMBERED_CELLS[1]:
        shown["cells"] = [[number(cell, 3) for cell in row] for row in rows]
    else:
        shown["text"] += " " + derivative_glance(value)["text"]
    return shown


def statistics(summary: Summary) -> str:
    parts = [f"from {number(summary.minimum, 3)} to {number(summary.maximum, 3)}"]
    if math.isfinite(norm_of(summary)):
        parts.append(f"norm {number(summary.norm, 3)}")
    if summary.zeros:
        parts.append(f"{summary.zeros / summary.count:.0%} zeros")
    if summary.nans:
        parts.append(f"{summary.nans:,} NaN")
    if summary.infinities:
        parts.append(f"{summary.infinities:,} infinite")
    return ", ".join(parts) + ("" if summary.complete else "; the map is a sample")
