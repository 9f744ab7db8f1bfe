"""How many threads the CPU's kernels use, and the team that they run on."""

from __future__ import annotations

import operator
import os
import threading
from typing import TYPE_CHECKING

from .blas import set_blas_threads

if TYPE_CHECKING:
    from .simd.team import Team

MOST_THREADS = 1024


def _default_count() -> int:
    asked = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    if asked.isdecimal() and int(asked) > 0:
        return min(int(asked), MOST_THREADS)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


_count = _default_count()
_team: Team | None = None
_lock = threading.RLock()


def get_num_threads() -> int:
    """How many threads an op on large CPU tensors uses: at first OMP_NUM_THREADS, or else one for each processor."""
    return _count


def set_num_threads(count: int) -> None:
    """Choose how many threads an op on large CPU tensors uses. NumPy's BLAS gets the same number."""
    global _count, _team
    if isinstance(count, bool) or not hasattr(count, "__index__"):
        raise RuntimeError(f"set_num_threads expects an int, but got {type(count).__name__}")
    count = operator.index(count)
    if not 0 < count <= MOST_THREADS:
        raise RuntimeError(f"set_num_threads expects a positive integer up to {MOST_THREADS}, but got {count}")
    with _lock:
        set_blas_threads(count)
        if _team is not None and _team.size != count:
            _team.retire()
            _team = None
        _count = count


def current_team() -> Team:
    """Its threads start when a kernel first needs them."""
    global _team
    if (team := _team) is None:
        from .simd.team import Team

        with _lock:
            team = _team = _team or Team(_count)
    return team


def _forget_team() -> None:
    """Threads do not survive a fork, so the child starts its own."""
    global _team, _lock
    _team, _lock = None, threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_team)
