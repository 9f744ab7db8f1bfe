"""One look for the widgets that draw with matplotlib, whatever the user's own settings."""

import io
import warnings
from collections.abc import Callable
from typing import Any

import matplotlib as mpl
from matplotlib.figure import Figure
from PIL import Image

INK = "#1f2328"  # In SVG this becomes the page's own text colour, so one drawing suits both themes.
STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "difftool",
    "font.size": 9.5,
    "font.family": "sans-serif",
    "text.parse_math": False,
    "text.usetex": False,
    "axes.facecolor": "none",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10.5,
    "axes.titleweight": "bold",
    "axes.titley": 1.02,  # Fixed, since finding room for a title takes as long as the rest of the drawing.
    "axes.grid": False,
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
    "savefig.bbox": None,
    "grid.alpha": 0.12,
    **dict.fromkeys(["text.color", "axes.edgecolor", "axes.labelcolor", "xtick.color", "ytick.color"], INK),
    "grid.color": INK,
}


def render(draw: Callable[[], Figure], format: str) -> bytes:
    """A figure as `svg` for a page, which takes the page's colours; or as `png`, on white."""
    buffer = io.BytesIO()
    with mpl.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The browser has the fonts for a name in any script.
        figure = draw()
        if format == "png":
            figure.savefig(buffer, format="png", dpi=90, facecolor="white")
            return with_palette(buffer)
        unsigned = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        figure.savefig(buffer, format="svg", facecolor="none", metadata=unsigned)
    return inline_svg(buffer.getvalue())


def inline_svg(svg: bytes) -> bytes:
    """A file as an element for a page. Matplotlib's rule for `*` would restyle every other drawing there."""
    element = svg[svg.index(b"<svg") :].replace(b"<svg", b'<svg class="dt-figure"', 1)
    return element.replace(b">*{", b">.dt-figure *{", 1).replace(f": {INK}".encode(), b": currentColor")


def with_palette(png: io.BytesIO) -> bytes:
    """A quarter of the size, which matters in a saved notebook."""
    smaller = io.BytesIO()
    Image.open(png).convert("RGB").quantize(128, Image.Quantize.FASTOCTREE).save(smaller, "png")
    return smaller.getvalue()
