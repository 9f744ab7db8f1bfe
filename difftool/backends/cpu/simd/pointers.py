"""Loads and stores. Nothing checks bounds: a kernel's caller answers for the shapes."""

from __future__ import annotations

from .program import INDEX, Type, declare, emit, program, statement
from .values import Operand, Value, convert, lesser


class Pointer:
    """The address of an element. It need not be aligned. Elements of type "i1" are NumPy's booleans, a byte each."""

    def __init__(self, name: str, element: str) -> None:
        self.name = name
        self.element = element
        self._stored = "i8" if element == "i1" else element

    @classmethod
    def at(cls, address: Value, element: str) -> Pointer:
        return cls(emit(f"inttoptr {address} to ptr"), element)

    @property
    def address(self) -> Value:
        return Value(INDEX, emit(f"ptrtoint ptr {self.name} to i64"))

    def __add__(self, offset: Operand) -> Pointer:
        return Pointer(emit(f"getelementptr {self._stored}, ptr {self.name}, {convert(offset, INDEX)}"), self.element)

    def __getitem__(self, offset: Operand) -> Value:
        return (self + offset)._read(Type(self._stored))

    def __setitem__(self, offset: Operand, scalar: Operand) -> None:
        (self + offset).store(convert(scalar, Type(self.element)))

    def load(self, lanes: int = 0, mask: Value | None = None, fill: float = 0) -> Value:
        """A vector of neighbours. Lanes outside `mask` touch no memory, and get `fill`."""
        type = Type(self._stored, lanes or program().lanes)
        if mask is None:
            return self._read(type)
        name = f"llvm.masked.load.{type.suffix}.p0"
        declare(name, type, "ptr", "i32", mask.type, type)
        loaded = emit(f"call {type} @{name}(ptr {self.name}, i32 1, {mask}, {convert(fill, type)})")
        return Value(type, loaded).to(self.element)

    def gather(self, stride: Operand, lanes: int, count: Value | None = None) -> Value:
        """A vector of elements that lie `stride` apart. Lanes from `count` on repeat the last one before."""
        gathered = Value(Type(self.element, lanes), "poison")
        for lane in range(lanes):
            gathered = gathered.with_lane(lane, self[(lane if count is None else lesser(lane, count - 1)) * stride])
        return gathered

    def store(self, value: Value, mask: Value | None = None) -> None:
        value = value.to(self.element).to(self._stored)
        if mask is None:
            statement(f"store {value}, ptr {self.name}, align 1")
        else:
            name = f"llvm.masked.store.{value.type.suffix}.p0"
            declare(name, "void", value.type, "ptr", "i32", mask.type)
            statement(f"call void @{name}({value}, ptr {self.name}, i32 1, {mask})")

    def prefetch(self) -> None:
        """Start fetching the cache line. Any address will do, even one that is not mapped."""
        declare("llvm.prefetch.p0", "void", "ptr", "i32", "i32", "i32")
        statement(f"call void @llvm.prefetch.p0(ptr {self.name}, i32 0, i32 3, i32 1)")

    def _read(self, type: Type) -> Value:
        return Value(type, emit(f"load {type}, ptr {self.name}, align 1")).to(self.element)
