"""The timing widget, and the `%%timings` magic."""

import ast
import html
import importlib.util
from typing import Any

import ipywidgets
from IPython.core.error import UsageError
from IPython.core.getipython import get_ipython

import difftool
from difftool import bench
from difftool.bench._suite import POLICIES, has_pytorch
from difftool.bench._workloads import SIZES
from difftool_widgets import timing_plots
from difftool_widgets.remains import Picture, display_with_picture

_FRAME = (
    "<style>.dt-timings svg{{width:100%;max-width:760px;height:auto;display:block}}</style>"
    '<div class="dt-timings" role="img" aria-label="{label}" style="color:var(--jp-content-font-color1,inherit)">'
    "{svg}</div>"
)
_FITTED: Any = {"style": {"description_width": "initial"}, "layout": {"width": "auto"}}
_USAGE = "Write %%timings [--repeats N] [--seconds S] [NAME]."


class TimingWidget(ipywidgets.VBox):  # type: ignore[misc]
    """Runs a workload of the suite with the switches that are set. `report` is the latest result."""

    def __init__(self, workload: str, size: str) -> None:
        for what, given, known in [("workload", workload, bench.WORKLOADS), ("size", size, SIZES)]:
            if given not in known:
                raise ValueError(f"widget: there is no {what} {given!r}. Choose from {', '.join(known)}.")
        has_gpu = importlib.util.find_spec("cupy") is not None and difftool.cuda.is_available()
        choices = {
            "workloads": _dropdown("Workload", bench.WORKLOADS, workload),
            "size": _dropdown("Size", SIZES, size),
            "device": _dropdown("Device", ["cpu", "cuda"][: 1 + has_gpu], "cpu"),
            "policy": _dropdown("Freeing", POLICIES, "full"),
        }
        switches = {
            "reuse": _checkbox("Reuse buffers", True),
            "checkpointing": _checkbox("Checkpointing", False),
            "jit": _checkbox("JIT", False),
            "pytorch": _checkbox("PyTorch" + " (not installed)" * (not has_pytorch()), has_pytorch()),
        }
        switches["pytorch"].disabled = not has_pytorch()
        self.controls = choices | switches
        self.report: bench.Report | None = None
        self._button = ipywidgets.Button(description="Run", button_style="primary")
        self._progress = ipywidgets.FloatProgress(max=1.0, layout={"visibility": "hidden"})
        self._status, self._plot = ipywidgets.HTML(), ipywidgets.HTML()
        self._pictures: list[Picture] = []
        rows = [choices.values(), switches.values(), [self._button, self._progress, self._status]]
        layout = {"grid_gap": "0 1.2em", "flex_flow": "row wrap"}
        super().__init__([*(ipywidgets.HBox(list(row), layout=layout) for row in rows), self._plot])
        self._button.on_click(self._clicked)
        for control in self.controls.values():
            control.observe(self._changed, "value")

    def run(self) -> bench.Report:
        """What the Run button does."""
        settings = {name: control.value for name, control in self.controls.items()}
        settings["pytorch"] = None if settings["pytorch"] else False  # It may lack the device.
        self._button.disabled, self._status.value = True, "Running…"
        self._progress.value, self._progress.layout.visibility = 0, "visible"
        try:
            report = bench.suite(**settings, seconds=0.5, progress=lambda done: setattr(self._progress, "value", done))
        finally:
            self._button.disabled, self._status.value, self._progress.layout.visibility = False, "", "hidden"
        self.report = report
        svg = timing_plots.render(report, "svg", for_page=True).decode()
        self._plot.value = _FRAME.format(label=html.escape(repr(report)), svg=svg)
        self._status.value = _speedups(report)
        for picture in self._pictures:
            picture.update(timing_plots.render(report, "png"))
        return report

    def _clicked(self, button: Any) -> None:
        try:
            self.run()
        except Exception as error:  # Jupyter would only log it, where nobody looks.
            self._status.value = html.escape(f"Failed: {error}")
            raise

    def _changed(self, change: Any) -> None:
        if self.report is not None:
            self._status.value = "The plot is of the earlier settings. Press Run."

    def __repr__(self) -> str:
        return f"TimingWidget({self.controls['workloads'].value}, {self.controls['size'].value})"

    def _meaning(self) -> dict[str, Any]:
        settings = {name: control.value for name, control in self.controls.items() if name != "pytorch"}
        return {"version": 1, "kind": "timings", "plot": "widget", **settings}

    def _ipython_display_(self) -> None:
        report = self.report or self.run()
        picture = display_with_picture(self, timing_plots.render(report, "png"), repr(self), self._meaning())
        self._pictures = [*self._pictures[-3:], picture]


def _dropdown(description: str, options: Any, value: str) -> Any:
    return ipywidgets.Dropdown(description=description, options=list(options), value=value, **_FITTED)


def _checkbox(description: str, value: bool) -> Any:
    return ipywidgets.Checkbox(value, description=description, indent=False, **_FITTED)


def _speedups(report: bench.Report) -> str:
    if len(report.timings) < 2:
        return ""
    ours, theirs = (each.phases for each in report.timings)
    ratios = (f"{phase} {theirs[phase].median / ours[phase].median:.2g}×" for phase in ours)
    return f"Speed against PyTorch: {', '.join(ratios)}"


def time_cell(line: str, cell: str, namespace: dict[str, Any]) -> bench.Timings:
    """Time a cell whose last line gives a tensor. What the cell assigns is thrown away.

    `line` is `[--repeats N] [--seconds S] [NAME]`. With a NAME, the timings are kept in that variable.
    """
    options, name = _read(line)
    shell = get_ipython()
    source = "\n" + (shell.transform_cell(cell) if shell else cell)  # A blank line stands in for the magic's own.
    filename = shell.compile.cache(source) if shell else "<timings>"
    tree = ast.parse(source, filename)
    if any(isinstance(node, ast.Attribute) and node.attr == "backward" for node in ast.walk(tree)):
        raise UsageError("%%timings runs backward itself. Leave that out, and end the cell with the result or loss.")
    last = tree.body[-1] if tree.body else None
    if not isinstance(last, ast.Expr | ast.Assign):
        raise UsageError("%%timings needs a cell whose last line gives a tensor, such as `model(x)`.")
    before = compile(ast.Module(tree.body[:-1], []), filename, "exec")
    result = compile(ast.Expression(last.value), filename, "eval")

    def timed() -> Any:
        variables = dict(namespace)
        exec(before, variables)
        return eval(result, variables)

    timed.__name__ = "the cell"
    timings = bench.run(timed, **options)
    if name:
        namespace[name] = timings
    return timings


def _read(line: str) -> tuple[dict[str, Any], str]:
    options: dict[str, Any] = {}
    name, words = "", iter(line.replace("=", " ").split())
    for word in words:
        if word in ("--repeats", "--seconds"):
            try:
                options[word[2:]] = (int if word == "--repeats" else float)(next(words, ""))
            except ValueError:
                raise UsageError(f"{word} needs a number. {_USAGE}") from None
        elif word.isidentifier() and not name:
            name = word
        else:
            raise UsageError(f"%%timings does not understand {word!r}. {_USAGE}")
    return options, name
