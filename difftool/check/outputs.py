"""Comparing a cell's stored outputs with its fresh ones."""

import hashlib
import re
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from difftool.check import figures, text, widget_data
from difftool.check.in_kernel import METADATA_KEY, MIME_TYPE, VERSION
from difftool.check.notebook_file import Output
from difftool.check.text import Rules

WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"
_RASTER = ("image/png", "image/jpeg", "image/gif", "image/webp", "application/pdf")
_TEXTUAL = ("text/plain", "text/markdown", "text/latex", "text/html", "image/svg+xml")
_OTHER_PLOTS = ("application/vnd.plotly", "application/vnd.vega")
_STILL_CAPTION = 'class="dt-still"'
_MOST_DIFFERENCES = 50  # For each output: past this, more would tell nothing.


@dataclass
class Comparison:
    differences: list[str] = field(default_factory=list)
    uncompared: list[str] = field(default_factory=list)  # What could be shown neither to match nor to differ.


def compare(stored: list[Output], fresh: list[Output], rules: Rules) -> Comparison:
    result = Comparison()
    # How prints fall between displays depends on buffering, so each stream is compared as a whole.
    for stream, prefix in (("stdout", ""), ("stderr", "on stderr, ")):
        changes = text.differences(_printed(stored, stream), _printed(fresh, stream), rules)
        result.differences += [prefix + change for change in islice(changes, _MOST_DIFFERENCES)]
    old, new = _displays(stored), _displays(fresh)
    if [_kind(output) for output in old] != [_kind(output) for output in new]:
        result.differences.append(f"showed {_summary(old)}, now {_summary(new)}")
        return result
    beside_data = any(MIME_TYPE in output.get("data", {}) for output in new)
    for before, after in zip(old, new):
        try:
            _compare_display(before, after, rules, result, beside_data=beside_data)
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            result.differences.append(f"the data stored for {_kind(before)} is damaged ({error!r})")
    return result


def shows_something(outputs: list[Output]) -> bool:
    return bool(_displays(outputs) or text.steady(_printed(outputs, "stdout") + _printed(outputs, "stderr")).strip())


def attachment(output: Output) -> dict[str, Any]:
    """What a check has added to an output: `figure`, `inside` (a widget) and `code`."""
    metadata = output.get("metadata")
    attached = metadata.get(METADATA_KEY) if isinstance(metadata, dict) else None
    return attached if isinstance(attached, dict) and attached.get("version") == VERSION else {}


def attach(output: Output, **fields: Any) -> None:
    output["metadata"] = {**output["metadata"], METADATA_KEY: {**attachment(output), "version": VERSION, **fields}}


def is_picture(output: Output) -> bool:
    return any(mime.startswith("image/") for mime in output.get("data", {}))


def fingerprint(source: str) -> str:
    """Kept with a picture, so that an update can tell that the code that drew it has been edited."""
    return hashlib.sha256(source.encode(errors="replace")).hexdigest()[:12]


def _printed(outputs: list[Output], stream: str) -> str:
    return "".join(
        output["text"] for output in outputs if output["output_type"] == "stream" and output["name"] == stream
    )


def _plain(output: Output) -> str:
    return str(output.get("data", {}).get("text/plain", ""))


def _displays(outputs: list[Output]) -> list[Output]:
    """All but streams, progress bars, displays of nothing, and the still pictures that follow difftool's widgets."""
    shown = []
    after_caption = False
    for output in outputs:
        data = output.get("data", {})
        # Whether the caption and its picture are outputs of their own depends on the editor that ran the cell.
        is_caption = _STILL_CAPTION in str(data.get("text/html"))
        is_still = is_caption or (after_caption and is_picture(output))
        is_bar = WIDGET_VIEW in data and _is_progress_bar(_plain(output))
        if output["output_type"] == "error" or (data and not is_still and not is_bar):
            shown.append(output)
        after_caption = is_caption
    return shown


def _is_progress_bar(plain: str) -> bool:
    return bool(plain) and not text.steady(plain).strip()


def _kind(output: Output) -> str:
    if output["output_type"] == "error":
        return "an exception"
    if "figure" in attachment(output) or re.match(r"<(Figure size|matplotlib\.figure\.Figure)", _plain(output)):
        return "a figure"
    return "a result"


def _summary(outputs: list[Output]) -> str:
    names = [
        output["ename"] if "ename" in output else text.quote(_plain(output), width=40) if _plain(output) else "a result"
        for output in outputs[:4]
    ]
    return ", ".join(names) + (f" and {len(outputs) - 4} more" if len(outputs) > 4 else "") or "nothing"


def _compare_display(old: Output, new: Output, rules: Rules, result: Comparison, *, beside_data: bool) -> None:
    def report(changes: Any) -> None:
        result.differences += islice(changes, _MOST_DIFFERENCES)

    if _kind(new) == "an exception":
        was, now = (f"{error['ename']}: {error['evalue']}" for error in (old, new))
        report(text.differences(was, now, rules))
    elif _kind(new) == "a figure":
        before, after = (attachment(output).get("figure") for output in (old, new))
        if after is None:
            result.uncompared.append("a figure whose data could not be read")
        elif before is None:
            result.uncompared.append("a figure is stored as a picture only, without its data")
        else:
            report(figures.differences(before, after, rules))
    elif any(MIME_TYPE in output["data"] for output in (old, new)):
        before, after = (output["data"].get(MIME_TYPE) for output in (old, new))
        if after is None or (before is not None and before.get("kind") != after.get("kind")):
            report([f"showed {_summary([old])}, now {_summary([new])}"])
        elif before is None or before.get("version") != after.get("version"):
            result.uncompared.append("a widget is stored without its data, or with data of another version")
        else:
            report(widget_data.differences(before, after, rules))
    elif old["data"].keys().isdisjoint(new["data"]):
        report([f"showed {', '.join(old['data'])}, now {', '.join(new['data'])}"])
    elif not (beside_data and is_picture(old) and is_picture(new)):
        report(_bundle_differences(old["data"], new["data"], rules))
        if any(_base64(old, mime) != _base64(new, mime) for mime in _RASTER):
            result.uncompared.append("a picture has other bytes, and no data to tell whether that matters")
        if any(mime.startswith(_OTHER_PLOTS) and old["data"].get(mime) != form for mime, form in new["data"].items()):
            result.uncompared.append("a Plotly or Vega chart has changed, and only matplotlib's data can be read")
    _compare_inside(old, new, rules, result)


def _base64(output: Output, mime: str) -> str:
    return "".join(str(output["data"].get(mime, "")).split())


def _compare_inside(old: Output, new: Output, rules: Rules, result: Comparison) -> None:
    before, after = (attachment(output).get("inside") for output in (old, new))
    if before is not None:
        inner = compare(before, after or [], rules)
        result.differences += [f"inside the widget, {change}" for change in inner.differences]
        result.uncompared += inner.uncompared
    elif after is not None and shows_something(after):
        result.uncompared.append("what a widget shows inside it is not stored")


def _bundle_differences(old: dict[str, Any], new: dict[str, Any], rules: Rules) -> list[str]:
    """The differences in the first form that has any: the others would repeat them. Editors add forms of their own."""
    for mime in (*_TEXTUAL, "application/json"):
        if mime not in old or mime not in new:
            continue
        if mime == "application/json":
            changes = widget_data.json_differences(old[mime], new[mime], rules, "JSON")
        else:
            changes = text.differences(_readable(old, mime), _readable(new, mime), rules)
        if found := list(islice(changes, _MOST_DIFFERENCES)):
            return found
    return []


def _readable(bundle: dict[str, Any], mime: str) -> str:
    content = str(bundle[mime])
    if mime == "text/html":
        return " ".join(text.visible_text(content))
    if mime == "image/svg+xml":
        return "\n".join(sorted(text.visible_text(content)))  # The order of drawing is layout.
    if WIDGET_VIEW in bundle:
        return content.partition("Output(")[0]  # An Output's repr holds whatever a browser has sent back to it.
    return content
