"""CUDA C++ from a formula. The code holds none of the formula's own names, and writing it needs no GPU."""

import ast
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ..backend import quiet
from ..formula import Formula
from .layouts import layout

Kind: TypeAlias = Any
"""What an operand is: the dtype of an array, or the class of a number, Python's or NumPy's."""

C_TYPES: dict[np.dtype[Any], str] = {
    np.dtype("bool"): "bool",
    np.dtype("uint8"): "unsigned char",
    np.dtype("int8"): "signed char",
    np.dtype("int16"): "short",
    np.dtype("int32"): "int",
    np.dtype("int64"): "long long",
    np.dtype("float16"): "float",
    np.dtype("float32"): "float",
    np.dtype("float64"): "double",
}
"""Half floats are widened before a kernel sees them."""

_OPERATORS: dict[type, tuple[Callable[..., Any], str]] = {
    ast.Add: (operator.add, "+"),
    ast.Sub: (operator.sub, "-"),
    ast.Mult: (operator.mul, "*"),
    ast.Div: (operator.truediv, "/"),
    ast.FloorDiv: (operator.floordiv, "floor_divide"),
    ast.Mod: (operator.mod, "modulo"),
    ast.Pow: (operator.pow, "power"),
    ast.BitAnd: (operator.and_, "&"),
    ast.BitOr: (operator.or_, "|"),
    ast.BitXor: (operator.xor, "^"),
    ast.USub: (operator.neg, "-"),
    ast.Invert: (operator.invert, "~"),
    ast.Eq: (operator.eq, "=="),
    ast.NotEq: (operator.ne, "!="),
    ast.Lt: (operator.lt, "<"),
    ast.LtE: (operator.le, "<="),
    ast.Gt: (operator.gt, ">"),
    ast.GtE: (operator.ge, ">="),
}
_COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
_ON_FLOATS = {"abs": "fabs", "round": "rint", "isnan": "is_nan", "isinf": "is_inf"}
_ON_INTEGERS = {
    **dict.fromkeys(("floor", "ceil", "round", "trunc"), "{0}"),
    **dict.fromkeys(("isnan", "isinf"), "false"),
    **{name: f"integer_{name}({{0}}, {{1}})" for name in ("floor_divide", "modulo", "power")},
    "abs": "sign({0}) * {0}",
}


def kind_of(operand: Any) -> Kind:
    return type(operand) if isinstance(operand, int | float | np.generic) else operand.dtype


def is_array(kind: Kind) -> bool:
    return isinstance(kind, np.dtype)


class Term(NamedTuple):
    """One value of a formula."""

    code: str
    sample: Any  # A 1 of its kind. NumPy works on these, so that dtypes and errors are the reference's own.
    reads: frozenset[int] = frozenset()  # The operands that it depends on.
    lines: frozenset[int] = frozenset()  # The statements that compute it.
    operand: int | None = None  # Which operand it is, if it is one.

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.asarray(self.sample).dtype

    def cast(self, dtype: np.dtype[Any]) -> str:
        return self.code if C_TYPES[dtype] == C_TYPES[self.dtype] else f"({C_TYPES[dtype]}){self.code}"


class Translation:
    """A formula as C statements, for operands of certain kinds."""

    def __init__(self, formula: Formula, kinds: Sequence[Kind]) -> None:
        self.kinds = kinds
        self._statements: list[str] = []
        self._known: dict[str, Term] = {}
        self._names = {
            name: Term(f"x{i}", np.ones(1, kind) if is_array(kind) else kind(1), frozenset([i]), operand=i)
            for i, (name, kind) in enumerate(zip(formula.inputs, kinds, strict=True))
        }
        for name, value in formula.steps:
            self._names[name] = self._term(value)
        self.results = [self._term(each) for each in formula.results]

    def reads(self, wanted: Sequence[int]) -> tuple[list[int], list[int]]:
        """The positions of the arrays, and of the numbers, that a kernel for some of the results takes."""
        read = sorted(frozenset().union(*(self.results[i].reads for i in wanted)))
        return [i for i in read if is_array(self.kinds[i])], [i for i in read if not is_array(self.kinds[i])]

    def elementwise(self, wanted: Sequence[int], dtypes: Sequence[np.dtype[Any]], c_layout: str) -> str:
        """The kernel `elementwise(layout, *arrays, *numbers, *results)`. It reads before it writes."""
        first = len(self.reads(wanted)[0])
        body = [f"Index at[{first + len(wanted)}] = {{}};", "advance(at, layout, i);", *self._body(wanted)]
        body += [f"out{k}[at[{first + k}]] = {self.results[i].cast(dtypes[k])};" for k, i in enumerate(wanted)]
        lines = _block("EACH_INDEX(i, layout.count)", body)
        return self._kernel("elementwise", [f"{c_layout} layout"], wanted, dtypes, lines)

    def sums(self, c_kept: str, c_summed: str) -> str:
        """The kernel `sums(teams, kept, summed, divisor, *arrays, *numbers, *results)`.

        Each row of the grid takes a part of every line, and writes its own row of each result.
        """
        wanted, dtypes = range(len(self.results)), [each.dtype for each in self.results]
        count = len(self.reads(wanted)[0])
        step = [f"Index at[{count}] = {{{', '.join(f'start[{k}]' for k in range(count))}}};", "advance(at, summed, i);"]
        step += [*self._body(wanted), *(f"total{k} += {each.code};" for k, each in enumerate(self.results))]
        loop = "for (Index i = blockIdx.y * seat.size + seat.member; i < summed.count; i += gridDim.y * seat.size)"
        walk = [f"Index start[{count}] = {{}};", "advance(start, kept, seat.line);", *_block(loop, step)]
        writes = [f"out{k}[blockIdx.y * kept.count + seat.line] = total{k} / divisor;" for k in wanted]
        lines = ["Seat seat(teams);", *(f"double total{k} = 0;" for k in wanted), *_block("if (seat.has_line)", walk)]
        lines += [f"total{k} = seat.sum(total{k});" for k in wanted]
        lines += _block("if (seat.has_line && seat.member == 0)", writes)
        leading = ["Teams teams", f"{c_kept} kept", f"{c_summed} summed", "double divisor"]
        return self._kernel("sums", leading, wanted, dtypes, lines)

    def _kernel(self, name: str, leading: list[str], wanted: Sequence[int], dtypes: Any, lines: list[str]) -> str:
        arrays, numbers = self.reads(wanted)
        parameters = [*leading, *(f"const {self._c_type(i)}* in{i}" for i in arrays)]
        parameters += [f"{self._c_type(i)} x{i}" for i in numbers]
        parameters += [f"{C_TYPES[dtype]}* out{k}" for k, dtype in enumerate(dtypes)]
        return "\n".join(_block(f'extern "C" __global__ void {name}({", ".join(parameters)})', lines)) + "\n"

    def _c_type(self, position: int) -> str:
        return C_TYPES[np.dtype(self.kinds[position])]

    def _body(self, wanted: Sequence[int]) -> list[str]:
        loads = [f"{self._c_type(i)} x{i} = in{i}[at[{k}]];" for k, i in enumerate(self.reads(wanted)[0])]
        needed = frozenset().union(*(self.results[i].lines for i in wanted))
        return loads + [self._statements[line] for line in sorted(needed)]

    def _term(self, node: ast.expr) -> Term:
        if isinstance(node, ast.Name):
            return self._names[node.id]
        if isinstance(node, ast.Constant):
            return _constant(node.value)
        if isinstance(node, ast.BinOp):
            return self._apply(*_OPERATORS[type(node.op)], [node.left, node.right])
        if isinstance(node, ast.UnaryOp):
            return self._apply(*_OPERATORS[type(node.op)], [node.operand])
        if isinstance(node, ast.Compare):
            return self._apply(*_OPERATORS[type(node.ops[0])], [node.left, *node.comparators])
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
            name = node.func.id
            return self._apply(getattr(np, "exp" if name in ("erf", "sigmoid") else name), name, node.args)
        raise ValueError(f"{ast.unparse(node)!r} is not one value")

    def _apply(self, reference: Callable[..., Any], name: str, nodes: Sequence[ast.expr]) -> Term:
        terms = [self._term(node) for node in nodes]
        found = quiet.copy().run(reference, *[term.sample for term in terms])
        sample = np.ones(1, found.dtype) if isinstance(found, np.ndarray) else type(found)(1)
        dtype = working = np.asarray(sample).dtype
        if name in (*_COMPARISONS, "isnan", "isinf"):
            working = np.result_type(*[term.sample for term in terms])
            working = working if working.kind == "f" else np.dtype("int64")  # A number may not fit a narrow type.
        codes = [term.cast(working) for term in terms]
        if name == "where":
            code = f"{terms[0].code} ? {codes[1]} : {codes[2]}"
        elif working.kind != "f" and name in _ON_INTEGERS:
            code = _ON_INTEGERS[name].format(*codes)
        elif name.isidentifier():
            code = f"{_ON_FLOATS.get(name, name)}({', '.join(codes)})"
        elif len(codes) == 1:
            code = ("!" if dtype.kind == "b" else name) + codes[0]
        else:
            code = f" {name} ".join(codes)
        reads = frozenset().union(*(term.reads for term in terms))
        key = f"{type(sample)} {dtype} {sorted(reads)} {code}"
        if key not in self._known:
            line = len(self._statements)
            self._statements.append(f"{C_TYPES[dtype]} t{line} = {code};")
            self._known[key] = Term(f"t{line}", sample, reads, frozenset([line]).union(*(term.lines for term in terms)))
        return self._known[key]


def _constant(value: Any) -> Term:
    if isinstance(value, bool):
        return Term(str(value).lower(), True)
    if isinstance(value, int) and value < 2**63:
        return Term(f"{value}LL", 1)
    return Term("infinity()" if math.isinf(value) else repr(float(value)), 1.0)


def _block(head: str, lines: Sequence[str]) -> list[str]:
    return [f"{head} {{", *(f"    {line}" for line in lines), "}"]


def source_of(formula: Formula, kinds: Sequence[Kind]) -> str:
    """The kernel that evaluates a formula on operands of these kinds, for reading.

    >>> print(source_of(Formula("exp(x) * k"), [np.dtype("float32"), float]), end="")
    extern "C" __global__ void elementwise(Layout<2, 3> layout, const float* in0, double x1, float* out0) {
        EACH_INDEX(i, layout.count) {
            Index at[2] = {};
            advance(at, layout, i);
            float x0 = in0[at[0]];
            float t0 = exp(x0);
            float t1 = t0 * (float)x1;
            out0[at[1]] = t1;
        }
    }
    """
    translation = Translation(formula, kinds)
    wanted = [i for i, each in enumerate(translation.results) if each.operand is None]
    c_layout = layout((), [()] * (len(translation.reads(wanted)[0]) + len(wanted)), ()).c_type
    return translation.elementwise(wanted, [translation.results[i].dtype for i in wanted], c_layout)
