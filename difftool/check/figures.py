"""Comparing matplotlib figures by the data that `in_kernel` took from them."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from difftool.check.text import Rules, quote
from difftool.check.widget_data import json_differences

_AXIS_OF = {"height": "y", "width": "x"}


def differences(old: dict[str, Any], new: dict[str, Any], rules: Rules) -> Iterator[str]:
    for field in ("text", "legend"):
        yield from json_differences(old[field], new[field], rules, f"figure, {field}")
    if len(old["axes"]) != len(new["axes"]):
        yield f"figure: had {len(old['axes'])} axes, now {len(new['axes'])}"
        return
    for number, (before, after) in enumerate(zip(old["axes"], new["axes"]), 1):
        where = "figure" if len(new["axes"]) == 1 else f"figure, axes {number}"
        if title := before["words"].get("title"):
            where += f" {quote(title)}"
        yield from _axes_differences(before, after, rules, where)


def _axes_differences(old: dict[str, Any], new: dict[str, Any], rules: Rules, where: str) -> Iterator[str]:
    yield from json_differences(old["words"], new["words"], rules, where)
    old_kinds, kinds = ([series["kind"] for series in axes["series"]] for axes in (old, new))
    if old_kinds != kinds:
        yield f"{where}: plotted {_inventory(old_kinds)}, now {_inventory(kinds)}"
        return
    for position, (before, after) in enumerate(zip(old["series"], new["series"])):
        kind = after["kind"]
        name = f"{where}, {kind} {quote(before['label']) if before['label'] else kinds[: position + 1].count(kind)}"
        yield from json_differences(before["label"], after["label"], rules, name)
        for field in {**before["data"], **after["data"]}:
            if field not in before["data"] or field not in after["data"]:
                yield f"{name}: its {field} is {'new' if field in after['data'] else 'gone'}"
                continue
            # On a log axis 1e-12 and 1e-9 are far apart, whatever the absolute tolerance.
            logarithmic = new["words"].get(f"{_AXIS_OF.get(field, field)} scale") == "log"
            field_rules = replace(rules, atol=0.0) if logarithmic else rules
            if change := _array_difference(before["data"][field], after["data"][field], field_rules, field):
                yield f"{name}: {change}"


def _inventory(kinds: list[str]) -> str:
    return ", ".join(f"{kind} ×{kinds.count(kind)}" for kind in dict.fromkeys(kinds)) or "nothing"


def _array_difference(old: dict[str, str], new: dict[str, str], rules: Rules, field: str) -> str | None:
    old_shape, shape = (tuple(int(size) for size in array["shape"].split()) for array in (old, new))
    if old_shape != shape:
        return f"{field} had {' × '.join(map(str, old_shape)) or 1} values, now {' × '.join(map(str, shape)) or 1}"

    def close(before: Any, after: Any) -> Any:
        return np.isclose(after, before, rtol=rules.rtol, atol=rules.atol, equal_nan=True)

    for part in (part for part in new if part != "shape"):
        before, after = (np.array(array[part].split(), dtype=float) for array in (old, new))
        wrong = np.flatnonzero(~close(before, after))
        if not wrong.size:
            continue
        first = int(wrong[0])
        change = f"was {before[first]:.8g}, now {after[first]:.8g}"
        if part != "values":
            return f"the {part} of {field} in stretch {first + 1} of {after.size} {change}"
        index = f"[{', '.join(str(i) for i in np.unravel_index(first, shape))}]" if shape else ""
        if close(before[::-1], after).all():
            change += " (the order is reversed)"
        elif close(-before, after).all():
            change += " (the sign is flipped)"
        elif wrong.size > 1:
            change += f" ({wrong.size} of {after.size} values differ)"
        return f"{field}{index} {change}"
    return None
