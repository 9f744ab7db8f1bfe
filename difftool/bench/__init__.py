"""Timing inference, forward and backward apart. Every result prints as a table, and displays as a plot."""

from ._compare import Change, Comparison, compare
from ._profile import Cost, Profile, profile
from ._report import Report, load
from ._run import Sweep, race, run, sweep
from ._suite import WORKLOADS, suite, widget
from ._timings import Samples, Timings

__all__ = [
    "WORKLOADS", "Change", "Comparison", "Cost", "Profile", "Report", "Samples", "Sweep", "Timings", "compare", "load",
    "profile", "race", "run", "suite", "sweep", "widget",
]  # fmt: skip
