"""Several timings with the machine that they came from, and the file that keeps them."""

import json
import math
import os
import platform
from dataclasses import dataclass, field
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any

from .._files import write_atomically
from .._version import __version__
from ..backends.cpu.threads import get_num_threads
from ..memory._wording import amount
from ._display import Plotted, duration, table
from ._timings import PHASES, Samples, Timings

_FORMAT, _VERSION = "difftool-bench", 1
_LARGEST_FILE = 64 * 1024**2


def describe_hardware() -> dict[str, Any]:
    processor = platform.processor() or platform.machine()
    if (info := Path("/proc/cpuinfo")).is_file():
        names = (line.partition(":")[2].strip() for line in info.read_text().splitlines() if "model name" in line)
        processor = next(names, processor)
    return {
        "processor": processor,
        "cores": os.cpu_count(),
        "threads": get_num_threads(),
        "system": platform.platform(),
    }


def _versions() -> dict[str, str]:
    versions = {"difftool": __version__, "python": platform.python_version()}
    for package in ("numpy", "numba", "torch", "cupy-cuda12x", "cupy-cuda13x"):
        try:
            versions[package] = metadata.version(package)
        except metadata.PackageNotFoundError:
            continue
    return versions


@dataclass(repr=False)
class Report(Plotted):
    """`report["softmax"]` is the first timings of that name or variant; `report["softmax", "PyTorch"]` names both."""

    timings: list[Timings]
    settings: dict[str, Any] = field(default_factory=dict)
    hardware: dict[str, Any] = field(default_factory=describe_hardware)
    versions: dict[str, str] = field(default_factory=_versions)
    date: str = field(default_factory=lambda: datetime.now(UTC).isoformat(timespec="seconds"))

    def __getitem__(self, key: str | tuple[str, str]) -> Timings:
        for each in self.timings:
            if key in (each.name, each.variant, (each.name, each.variant)):
                return each
        raise KeyError(f"no timings of {key!r}; there are {[(each.name, each.variant) for each in self.timings]}")

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write it as JSON, for `load` and `compare`."""
        timings = [
            {key: getattr(each, key) for key in ("name", "variant", "compile_seconds", "peak_bytes")}
            | {"phases": {phase: samples.samples for phase, samples in each.phases.items()}}
            for each in self.timings
        ]
        about = {key: getattr(self, key) for key in ("date", "settings", "hardware", "versions")}
        write_atomically(path, json.dumps({"format": _FORMAT, "version": _VERSION, **about, "timings": timings}) + "\n")

    def __repr__(self) -> str:
        phases = [phase for phase in PHASES if any(phase in each.phases for each in self.timings)]
        rows = [
            [each.name, each.variant]
            + [_with_spread(getattr(each, phase)) for phase in phases]
            + ["-" if each.peak_bytes is None else amount(each.peak_bytes)]
            + [duration(each.compile_seconds or math.nan)]
            for each in self.timings
        ]
        return table([["", "", *phases, "peak memory", "compiling"], *rows], left=2)


def _with_spread(phase: Samples) -> str:
    low, high = phase.quartiles
    return f"{duration(phase.median)} ±{(high - low) / 2 / phase.median:3.0%}" if phase.median > 0 else "-"


def load(path: str | os.PathLike[str]) -> Report:
    """Read what `Report.save` or `difftool bench` wrote."""
    name = os.fspath(path)
    with Path(path).open("rb") as file:
        content = file.read(_LARGEST_FILE + 1)
    if len(content) > _LARGEST_FILE:
        raise ValueError(f"{name} is larger than {amount(_LARGEST_FILE)}, which no benchmark report is")
    try:
        data = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{name} is not a benchmark report: it is not JSON ({error})") from None
    if not isinstance(data, dict) or data.get("format") != _FORMAT:
        raise ValueError(f"{name} is not a benchmark report. Make one with `difftool bench`.")
    if data.get("version") != _VERSION:
        raise ValueError(f"{name} has format version {data.get('version')!r}, and this difftool reads {_VERSION}")
    try:
        about = [_checked(data[key], dict) for key in ("settings", "hardware", "versions")]
        timings = [_read_timings(each) for each in _checked(data["timings"], list)]
        return Report(timings, about[0], about[1], about[2], _checked(data["date"], str))
    except KeyError as error:
        raise ValueError(f"{name} is damaged: {error} is missing") from None
    except (TypeError, OverflowError) as error:
        raise ValueError(f"{name} is damaged: {error}") from None


def _read_timings(data: Any) -> Timings:
    timings = Timings(_checked(data["name"], str), _checked(data["variant"], str))
    timings.compile_seconds = _checked(data["compile_seconds"], int | float | None)
    timings.peak_bytes = _checked(data["peak_bytes"], int | None)
    for phase, samples in _checked(data["phases"], dict).items():
        seconds = [float(_checked(each, int | float)) for each in _checked(samples, list)]
        if phase not in PHASES or not all(0 <= each < math.inf for each in seconds):
            raise TypeError(f"{phase!r} of {timings.name!r} is not a phase with times in seconds")
        setattr(timings, phase, Samples(seconds))
    return timings


def _checked(value: Any, kind: Any) -> Any:
    if not isinstance(value, kind):
        raise TypeError(f"expected {getattr(kind, '__name__', kind)}, but found {type(value).__name__}")
    return value
