"""A module's parameters, buffers or submodules, seen as a dictionary."""

from collections.abc import Iterator, MutableMapping
from typing import Any, TypeVar

Value = TypeVar("Value")


class Members(MutableMapping[str, Value]):
    """Those attributes of an object that are listed in `names`.

    The values stay ordinary attributes, so reading `self.weight` in `forward` costs what reading any attribute does.
    """

    def __init__(self, attributes: dict[str, Any], names: dict[str, bool]) -> None:
        self._attributes, self._names = attributes, names

    def __getitem__(self, name: str) -> Value:
        if name not in self._names:
            raise KeyError(name)
        value: Value = self._attributes[name]
        return value

    def __setitem__(self, name: str, value: Value) -> None:
        self._names.setdefault(name, True)
        self._attributes[name] = value

    def __delitem__(self, name: str) -> None:
        del self._names[name], self._attributes[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __repr__(self) -> str:
        return repr(dict(self))
