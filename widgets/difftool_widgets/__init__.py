"""Layout and drawing for difftool. Internal; the explorer is to be read in this order:

showing, live, sliders    `dt.show`, `dt.watch` and `dt.explore`, each an `explorer.Explorer`
scene                     a recording and its open folds as plain data, from `boxes`, `cards`, `timeline` and `curves`
wording, formulas         how numbers and ops are written; `previews` does so for tensors
layout, wrapping, arrows  where things go
frontend/                 draws a scene in the browser
drawing, svg, png, page   draw it without one, or without a kernel

`jit_explorer` shares those last three layers. `gradient_flow`, `timings` and `ranks` are plots, made with `figures`.
"""

import importlib
from typing import Any

_FORWARDS = {"show": "showing", "watch": "live", "explore": "sliders", "Explorer": "explorer"}


def __getattr__(name: str) -> Any:
    if name in _FORWARDS:
        return getattr(importlib.import_module(f"{__name__}.{_FORWARDS[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
