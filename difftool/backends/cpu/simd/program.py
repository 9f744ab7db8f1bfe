"""The LLVM text of the kernel that is being traced."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

BITS = {"i1": 1, "i8": 8, "i32": 32, "i64": 64, "float": 32, "double": 64}


class Unsupported(Exception):
    """There is no machine code for this, so NumPy must do it."""


class Type(NamedTuple):
    element: str  # LLVM's name for it.
    lanes: int = 0  # 0 for a scalar.

    @property
    def is_float(self) -> bool:
        return self.element in ("float", "double")

    @property
    def suffix(self) -> str:
        """How the type is spelled in the name of an intrinsic."""
        return (f"v{self.lanes}" if self.lanes else "") + f"{'f' if self.is_float else 'i'}{BITS[self.element]}"

    def of(self, element: str) -> "Type":
        return Type(element, self.lanes)

    def __str__(self) -> str:
        return f"<{self.lanes} x {self.element}>" if self.lanes else self.element


INDEX = Type("i64")

# Loops are marked `!0`: they are vectorised and unrolled as written, and doing that again would only take time.
_AS_WRITTEN = """
!0 = distinct !{!0, !1, !2}
!1 = !{!"llvm.loop.unroll.disable"}
!2 = !{!"llvm.loop.isvectorized", i32 1}
"""


class Program:
    """A function of four 64-bit integers, `%p0` to `%p3`, whose vectors hold `lanes` floats of the type `real`."""

    def __init__(self, real: str = "float", vector_bytes: int = 32) -> None:
        self.real = real
        self.lanes = vector_bytes * 8 // BITS[real]
        self.declarations: dict[str, str] = {}
        self.slots: list[str] = []
        self.lines: list[str] = []
        self._subroutines: dict[object, tuple[str, str]] = {}
        self._names = 0

    def new_name(self) -> str:
        self._names += 1
        return f"v{self._names}"

    def define(self, key: object, parameters: list[str], trace: Callable[[], None]) -> str:
        """The name of a function beside the main one. The first time, `trace` writes its body."""
        if key not in self._subroutines:
            outer, self.slots, self.lines = (self.slots, self.lines), [], []
            trace()
            name = self.new_name()
            self._subroutines[key] = name, self._function(f"internal void @{name}({', '.join(parameters)})")
            self.slots, self.lines = outer
        return self._subroutines[key][0]

    def text(self) -> str:
        main = self._function("void @kernel(i64 %p0, i64 %p1, i64 %p2, i64 %p3)")
        others = [text for _, text in self._subroutines.values()]
        return "\n".join([*self.declarations.values(), *others, main, _AS_WRITTEN])

    def _function(self, signature: str) -> str:
        return "\n".join([f"define {signature} nounwind noinline {{", *self.slots, *self.lines, "ret void", "}"])


_current: ContextVar[Program] = ContextVar("program")
program = _current.get


def lanes() -> int:
    """How many floats a vector of this kernel holds."""
    return program().lanes


@contextmanager
def tracing(new: Program) -> Iterator[Program]:
    token = _current.set(new)
    try:
        yield new
    finally:
        _current.reset(token)


def emit(instruction: str) -> str:
    """Add an instruction, and give the name of its result."""
    name = "%" + program().new_name()
    program().lines.append(f"{name} = {instruction}")
    return name


def statement(line: str) -> None:
    """Add a label, or an instruction that has no result."""
    program().lines.append(line)


def declare(name: str, result: object, *parameters: object) -> None:
    program().declarations[name] = f"declare {result} @{name}({', '.join(map(str, parameters))})"
