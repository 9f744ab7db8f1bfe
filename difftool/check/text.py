"""Comparing printed text: numbers within a tolerance, and nothing that changes from one run to the next."""

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from html.parser import HTMLParser
from itertools import zip_longest
from typing import NamedTuple


@dataclass(frozen=True)
class Rules:
    """How alike two outputs must be."""

    rtol: float
    atol: float
    sanitize: Callable[[str], str] = str

    def close(self, old: float, new: float) -> bool:
        if math.isfinite(old) and math.isfinite(new):
            return abs(new - old) <= self.atol + self.rtol * abs(old)
        return old == new or (math.isnan(old) and math.isnan(new))


_ESCAPES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")
_UNSIGNED = r"(?:\d++(?:\.\d*+)?|\.\d++)(?:[eE][-+]?\d++)?"
_AMOUNT = rf"(?<![\w.]){_UNSIGNED}"
_TIME_UNIT = r"(?:[nuµμm]?s|[nuµμm]?secs?|(?:nano|micro|milli)?seconds?|mins|minutes?)\b(?! ?=)"
_DURATION = rf"(?<![\w.])(?:\d+h )?(?:\d+ ?m(?:in)? )?{_UNSIGNED} ?{_TIME_UNIT}"

# Applied in this order. What a pattern removes may be absent from one run; what it replaces must be in both.
_VOLATILE = [
    (re.compile(pattern, re.MULTILINE), replacement)
    for pattern, replacement in [
        # tqdm's bars, with a total and without.
        (r"^.{0,200}?(?:\d%\|[^|\n]*\|[^[\n]*|\d\w{0,20} )\[\d+:\d\d[^\]\n]*(?:/s|s/\w+)[^\]\n]*\]", ""),
        # A warning and the line that it quotes: they name files, and come once per session.
        (r"^.{1,500}:\d+: \w*Warning: .*(?:\n  .*)?", ""),
        (r"^Matplotlib is building the font cache.*", ""),
        (r"^The slowest run took .*", ""),
        (r"^.{1,60} per loop \(mean .*", "<time> per loop"),
        (r"^(CPU times|Wall time): .*", r"\1: <time>"),
        (r"(?<= at )0x[0-9a-fA-F]+\b|\b0x[0-9a-fA-F]{9,16}\b", "<address>"),
        (r"(?<!\S)\S{0,300}ipykernel_\d+[/\\]\d+\.py|<ipython-input-\d+-\w+>", "<cell>"),
        (r"(?<=[/\\])tmp[a-z0-9_]{8}\b", "<temporary>"),
        (r"\b\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d(?:[.,]\d+)?|(?<![\w:])\d\d?:\d\d:\d\d(?:\.\d+)?(?![\w:])", "<time>"),
        (rf"{_DURATION}|\b(?:\d+h )?\d+min\b", "<time>"),
        (
            r"(?<![\w.,])[\d,]+(?:\.\d+)? ?(?:[kMGT]?i?B|[MGT]?FLOP|it|[a-zA-Z]{2,}s)(?:/s|/sec| per second)\b",
            "<rate>",
        ),
        (rf"{_AMOUNT} ?(?:[x×]|times) (?:faster|slower)\b", "<speed-up>"),
        (rf"(?i)(\bspeed-?up[:=]? *){_UNSIGNED}", r"\1<speed-up>"),
        (
            rf"(?i)((?<![a-z])(?:elapsed|duration|runtime|time|time taken|seconds)(?: \(\w?s\))?['\"]? ?[:=] *"
            rf"|\b(?:took|elapsed) )(?=\d*\.|\d+e-){_UNSIGNED}",
            r"\1<time>",
        ),
    ]
]
_TOKEN = re.compile(rf"\d+(?:\.\d+){{2,}}|(?P<number>[-+]?{_UNSIGNED})|\w+|\S")


class _Token(NamedTuple):
    text: str
    is_number: bool
    line: str
    column: int


def without_escapes(text: str) -> str:
    return _ESCAPES.sub("", text)


def as_shown(text: str) -> str:
    r"""What is left on the screen once carriage returns and backspaces have acted.

    >>> as_shown("10%\r100%\r\nab\bc")
    '100%\nac'
    """
    lines = []
    for line in text.split("\n"):
        last = line.rstrip("\r").rpartition("\r")[2]
        if "\b" in last:
            kept: list[str] = []
            for character in last:
                if character != "\b":
                    kept.append(character)
                elif kept:
                    kept.pop()
            last = "".join(kept)
        lines.append(last)
    return "\n".join(lines)


def steady(text: str) -> str:
    """`text` without what differs from run to run.

    >>> steady("<Net at 0x7f3a2c1d9e50> trained in 1.3 s")
    '<Net at <address>> trained in <time>'
    """
    text = as_shown(without_escapes(text))
    for pattern, replacement in _VOLATILE:
        text = pattern.sub(replacement, text)
    return text


def quote(text: str, column: int = 0, width: int = 70) -> str:
    """The part of `text` around `column`, fit for one line of a report."""
    start = max(0, min(column - width // 2, len(text) - width))
    return repr(("…" if start else "") + text[start : start + width].strip() + ("…" if text[start + width :] else ""))


def _tokens(text: str) -> Iterator[_Token]:
    # White space is no token: arrays are padded and wrapped according to their digits.
    for line in text.splitlines():
        for match in _TOKEN.finditer(line):
            yield _Token(match[0], match["number"] is not None, line, match.start())


def _same_number(old: str, new: str, rules: Rules) -> bool:
    if old.lstrip("+-").isdigit() and new.lstrip("+-").isdigit():
        return Decimal(old) == Decimal(new)  # Counts, shapes and indices carry no noise.
    before, after = float(old), float(new)
    if math.isinf(before) or math.isinf(after):
        return False  # Too large for a float, so more likely a piece of a hash.
    if rules.close(before, after):
        return True
    # The least noise can tip the rounding of a last digit. That is forgiven where the digit is a fine one.
    decimals = {len(re.split("[eE]", number.partition(".")[2])[0]) for number in (old, new)}
    if len(decimals) > 1 or min(decimals) < 4 or not before:
        return False
    step = 10.0 ** int(Decimal(old).as_tuple().exponent)
    return abs(after - before) < 1.5 * step and step <= 100 * rules.rtol * abs(before)


def _name_before(token: _Token) -> str:
    """The words that introduce a number, as in `gradient of w: 3.0`."""
    lead = re.search(r"([^\W\d][\w .'/∂]*?)\s*[:=]?\s*$", token.line[max(0, token.column - 60) : token.column])
    return lead[1] if lead else ""


def differences(old: str, new: str, rules: Rules) -> Iterator[str]:
    """How `new` differs from `old`, in words. It stops where the two no longer line up.

    >>> list(differences("gradient of w: 3.0 (2 ms)", "gradient of w: 3.1 (7 ms)", Rules(1e-4, 1e-6)))
    ['gradient of w: was 3.0, now 3.1']
    """
    if old == new:
        return
    old, new = steady(rules.sanitize(old)), steady(rules.sanitize(new))
    for before, after in zip_longest(_tokens(old), _tokens(new)):
        if before is None:
            yield f"{quote(after.line, after.column)} is new"
        elif after is None:
            yield f"{quote(before.line, before.column)} is gone"
        elif before.text == after.text:
            continue
        elif before.is_number and after.is_number:
            if not _same_number(before.text, after.text, rules):
                yield _changed_number(before, after)
            continue
        else:
            yield f"was {quote(before.line, before.column)}, now {quote(after.line, after.column)}"
        return


def _changed_number(before: _Token, after: _Token) -> str:
    change = f"was {before.text[:40]}, now {after.text[:40]}"
    name = _name_before(after)
    if name and after.line.lstrip().startswith(name):
        return f"{name}: {change}"
    if after.line.strip() == after.text:
        return change
    return f"{name + ': ' if name else ''}{change}, in {quote(after.line, after.column)}"


class _VisibleText(HTMLParser):
    HIDDEN = ("script", "style", "title", "metadata")

    def __init__(self) -> None:
        super().__init__()
        self.pieces: list[str] = []
        self.hidden_by: str | None = None

    def handle_starttag(self, tag: str, attrs: object) -> None:
        if tag in self.HIDDEN and self.hidden_by is None:
            self.hidden_by = tag

    def handle_endtag(self, tag: str) -> None:
        if tag == self.hidden_by:
            self.hidden_by = None

    def handle_data(self, data: str) -> None:
        if self.hidden_by is None and data.strip():
            self.pieces.append(data.strip())


def visible_text(markup: str) -> list[str]:
    """The pieces of text that a reader sees in HTML or SVG."""
    parser = _VisibleText()
    parser.feed(markup)
    parser.close()
    return parser.pieces
