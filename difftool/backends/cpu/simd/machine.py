"""From a traced program to machine code. Numba compiles it for this processor, and caches it on disk."""

import ctypes
import hashlib
import os
import pickle
import sys
import threading
from functools import cache
from typing import Any

from .program import Program, Unsupported

_lock = threading.RLock()
_loaded: dict[str, Any] = {}  # For ever, since worker threads may be inside the code.

if hasattr(os, "register_at_fork"):  # A child must not inherit a compiler in mid-sentence.
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


@cache
def has_feature(name: str) -> bool:
    """Whether the processor has a feature, as LLVM spells it."""
    from llvmlite.binding import get_host_cpu_features

    try:
        return bool(get_host_cpu_features().get(name))
    except RuntimeError:
        return False


def vector_bytes() -> int:
    """On a processor with narrower registers, LLVM uses two for each vector."""
    return 64 if has_feature("avx512f") else 32


def load(program: Program) -> Any:
    """The program as a Numba `cfunc` of four integers. Its code is at `.address`."""
    text = program.text()
    name = "kernel_" + hashlib.sha256(text.encode()).hexdigest()[:32]
    with _lock:
        if name not in _loaded:
            from . import splice  # This imports Numba, which takes a while.

            for function in program.declarations:
                if not function.startswith("llvm."):
                    _link(function)
            text = text.replace("@kernel(", f"@{name}(")
            try:
                _loaded[name] = splice.build(name, text, cache=True)
            except (
                RuntimeError,
                OSError,
                EOFError,
                pickle.UnpicklingError,
            ):  # The cache is read-only, full or damaged.
                _loaded[name] = splice.build(name, text, cache=False)
        return _loaded[name]


def _link(function: str) -> None:
    """Make sure that LLVM can find a C function. It would abort the process over one that it could not."""
    from llvmlite.binding import add_symbol, address_of_symbol

    if address_of_symbol(function):
        return
    system = [ctypes.CDLL(name) for name in ("ucrtbase", "kernel32")] if sys.platform == "win32" else []
    for library in (ctypes.pythonapi, *system):  # Except on Windows, the first stands for the whole process.
        if hasattr(library, function):
            add_symbol(function, ctypes.cast(library[function], ctypes.c_void_p).value)
            return
    raise Unsupported(f"the C library has no {function}")
