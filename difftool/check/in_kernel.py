"""Runs inside the notebook's kernel, and attaches their data to displayed figures and boxes of widgets.

It is sent as source and imports nothing of difftool, because the kernel may belong to another environment, and
because the notebook should find its kernel as bare as ever.
"""

import contextlib
import os
import sys
from collections.abc import Iterator
from typing import Any

MIME_TYPE = "application/vnd.difftool+json"
METADATA_KEY = "difftool"
VERSION = 1
MOST_VALUES = 2000  # A longer array is stored as summaries of stretches, to keep the notebook small.
STRETCHES = 200


def install(shell: Any) -> None:
    # Not a registered formatter: `%matplotlib inline` drops all that are registered for figures.
    format_object = shell.display_formatter.format

    def format_with_data(displayed: Any, *args: Any, **kwargs: Any) -> Any:
        data, metadata = format_object(displayed, *args, **kwargs)
        figures = sys.modules.get("matplotlib.figure")
        if data and figures and isinstance(displayed, figures.Figure):
            # An artist that cannot be read must not fail the cell; the figure is then reported as not compared.
            with contextlib.suppress(Exception):
                metadata = {**metadata, METADATA_KEY: {"version": VERSION, "figure": describe_figure(displayed)}}
        widgets = sys.modules.get("ipywidgets")
        if data and widgets and isinstance(displayed, widgets.Box) and (inside := list(_boxed_widgets(displayed))):
            metadata = {**metadata, METADATA_KEY: {"version": VERSION, "inside": inside}}
        return data, metadata

    shell.display_formatter.format = format_with_data
    # `exit()` would end the kernel a moment later, and whatever ran then would get the blame.
    shell.ask_exit = lambda: shell.keepkernel_on_exit or os._exit(0)


def _boxed_widgets(box: Any) -> Iterator[dict[str, Any]]:
    """The outputs that difftool's widgets would have given, had they been displayed on their own."""
    for child in getattr(box, "children", ()):
        if type(child).__module__.startswith("difftool_widgets") and hasattr(child, "_meaning"):
            yield {"output_type": "display_data", "data": {MIME_TYPE: child._meaning()}, "metadata": {}}
        else:
            yield from _boxed_widgets(child)


def describe_figure(figure: Any) -> dict[str, Any]:
    """What the figure says, without how it looks: no colours, sizes, fonts or limits."""
    parts = [figure]
    for part in parts:
        parts.extend(part.subfigs)
    all_axes = [axes for axes in figure.axes if axes.get_visible() and axes.get_label() != "<colorbar>"]
    for axes in all_axes:
        all_axes.extend(axes.child_axes)
    return {
        "text": [label.get_text() for part in parts for label in part.texts],
        "legend": [label.get_text() for part in parts for legend in part.legends for label in legend.get_texts()],
        "axes": [_describe_axes(axes) for axes in all_axes],
    }


def _describe_axes(axes: Any) -> dict[str, Any]:
    from matplotlib import category, ticker

    legend = axes.get_legend()
    words = {
        "title": " ".join(filter(None, (axes.get_title(side) for side in ("left", "center", "right")))),
        "legend": [label.get_text() for label in legend.get_texts()] if legend else [],
        "table": [cell.get_text().get_text() for table in axes.tables for cell in table.get_celld().values()],
    }
    for name in "xyz":
        if (axis := getattr(axes, f"{name}axis", None)) is None:
            continue
        words[f"{name} label"] = axis.get_label_text()
        words[f"{name} scale"] = axis.get_scale()
        words[f"{name} direction"] = "inverted" if axis.get_inverted() else "normal"
        # Ticks that matplotlib placed are layout; ticks that name things are data.
        if isinstance(axis.get_major_locator(), ticker.FixedLocator | category.StrCategoryLocator):
            words[f"{name} ticks"] = [label.get_text() for label in axis.get_majorticklabels()]
    series = []
    for kind, label, arrays in _series(axes):
        encoded = {name: _encode(values) for name, values in arrays.items() if values is not None}
        series.append({"kind": kind, "label": "" if label.startswith("_") else label, "data": encoded})
    return {"words": {name: value for name, value in words.items() if value}, "series": series}


def _series(axes: Any) -> Iterator[tuple[str, str, dict[str, Any]]]:
    import numpy as np
    from matplotlib.patches import Rectangle

    def visible(artists: Any) -> list[Any]:
        return [artist for artist in artists if artist.get_visible()]

    for line in visible(axes.lines):
        points = line.get_data_3d() if hasattr(line, "get_data_3d") else line.get_xydata().T
        yield "line", str(line.get_label()), dict(zip("xyz", points))
    for collection in visible(axes.collections):
        kind, arrays = _collection_data(collection)
        yield kind, str(collection.get_label() or ""), {**arrays, "colour value": collection.get_array()}
    for image in visible(axes.images):
        yield "image", "", {"value": image.get_array(), "extent": image.get_extent()}
    if bars := [patch for patch in visible(axes.patches) if isinstance(patch, Rectangle)]:
        yield "bars", "", dict(zip(("x", "y", "width", "height"), np.array([bar.get_bbox().bounds for bar in bars]).T))
    for patch in visible(axes.patches):
        if not isinstance(patch, Rectangle):
            # An arrow's outline is computed in pixels, so its ends stand for it.
            ends = getattr(patch, "_posA_posB", None)
            outline = ends or patch.get_patch_transform().transform(patch.get_path().vertices)
            yield "shape", "", dict(zip("xy", np.asarray(outline).T))
    for label in visible(axes.texts):
        x, y = label.xy if hasattr(label, "xy") else label.get_position()
        yield "text", label.get_text(), {"x": _in_units(axes.xaxis, x), "y": _in_units(axes.yaxis, y)}


def _in_units(axis: Any, value: Any) -> Any:
    return value if isinstance(value, int | float) else axis.convert_units(value)


def _collection_data(collection: Any) -> tuple[str, dict[str, Any]]:
    import numpy as np
    from matplotlib import collections, quiver

    # Drawing in 3-D overwrites the public coordinates with their projection.
    if hasattr(collection, "_offsets3d"):
        return "scatter", dict(zip("xyz", collection._offsets3d))
    for attribute in ("_faces", "_vec", "_segments3d"):
        if (corners := getattr(collection, attribute, None)) is not None:
            return "surface", {"corner": np.concatenate([np.ravel(part) for part in corners] or [np.empty(0)])}
    if isinstance(collection, quiver.Quiver):
        return "arrows", {"x": collection.X, "y": collection.Y, "u": collection.U, "v": collection.V}
    if isinstance(collection, collections.QuadMesh):
        return "mesh", {"corner": collection.get_coordinates()}
    if isinstance(collection, collections.PathCollection):
        return "scatter", {**dict(zip("xy", np.ma.asarray(collection.get_offsets()).T)), "size": collection.get_sizes()}
    vertices = np.concatenate([path.vertices for path in collection.get_paths()] or [np.empty((0, 2))])
    return "contours" if hasattr(collection, "levels") else "region", dict(zip("xy", vertices.T))


def _encode(values: Any) -> dict[str, str]:
    """Numbers go in one string, since a notebook gives each element of a list a line of its own."""
    import numpy as np

    def written(numbers: Any) -> str:
        return " ".join(f"{number:.8g}" for number in numbers)

    array = np.ma.filled(np.ma.asarray(values).astype(float), np.nan)
    flat = array.ravel()
    if flat.size <= MOST_VALUES:
        return {"shape": written(array.shape), "values": written(flat)}
    stretches = np.array_split(flat, STRETCHES)
    finite = [part[np.isfinite(part)] for part in stretches]
    return {
        "shape": written(array.shape),
        "first value": written(part[0] for part in stretches),
        "least value": written(part.min() if part.size else np.nan for part in finite),
        "greatest value": written(part.max() if part.size else np.nan for part in finite),
        "mean size": written(np.abs(part).mean() if part.size else np.nan for part in finite),
        "number of gaps": written(part.size - kept.size for part, kept in zip(stretches, finite)),
    }
