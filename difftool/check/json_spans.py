"""Where values lie in JSON text, so that one can be replaced while every other byte stays."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

_DECODER = json.JSONDecoder()
_GAP = re.compile(r"[ \t\r\n,:]*")


class Span(NamedTuple):
    start: int
    end: int


class Edit(NamedTuple):
    span: Span
    text: str


def _children(text: str, start: int) -> Iterator[tuple[Any, Span]]:
    """The values of the array at `start`, or the keys and values of the object there in turn. The JSON is valid."""
    position = start + 1
    while True:
        gap = _GAP.match(text, position)
        assert gap is not None
        if text[gap.end()] in "]}":
            return
        value, position = _DECODER.raw_decode(text, gap.end())
        yield value, Span(gap.end(), position)


def elements(text: str, start: int) -> list[Span]:
    """
    >>> elements('[1, "ab"]', 0)
    [Span(start=1, end=2), Span(start=4, end=8)]
    """
    return [span for _, span in _children(text, start)]


def members(text: str, start: int) -> dict[str, Span]:
    """
    >>> members('{"a": [1]}', 0)
    {'a': Span(start=6, end=9)}
    """
    children = _children(text, start)
    return {key: span for (key, _), (_, span) in zip(children, children)}


def set_member(text: str, start: int, key: str, value: Any, *, ensure_ascii: bool) -> Edit:
    """The edit that sets `key` in the object at `start` (not an empty one), laid out as that object is."""
    lead = text[start + 1 : text.index('"', start)]
    newline = re.search(r"(\r\n|\r|\n)([ \t]*)$", lead)
    # The top-level object's first key shows one step of indentation.
    step = re.match(r"\s*\{\s*[\r\n]([ \t]*)", text)
    indent = step[1] if newline and step else None
    written = json.dumps(value, indent=indent, ensure_ascii=ensure_ascii, sort_keys=True)
    if newline:
        written = written.replace("\n", newline[0])
    if span := members(text, start).get(key):
        return Edit(span, written)
    return Edit(Span(start + 1, start + 1), f"{lead}{json.dumps(key)}: {written},")


def apply(text: str, edits: list[Edit]) -> str:
    pieces, position = [], 0
    for span, replacement in sorted(edits):
        pieces += [text[position : span.start], replacement]
        position = span.end
    return "".join([*pieces, text[position:]])
