"""Runs CUDA kernels on the CPU, with their real launch sizes.

It checks arithmetic, indexing, barriers and the types of arguments. It cannot show races between blocks, or speed.
"""

import ctypes
import functools
import itertools
import re
import subprocess
import tempfile
import threading
from pathlib import Path

import numpy as np

HERE = Path(__file__).parent

sources = []
"""Every source that has been run."""

_lock = threading.Lock()
_numbers = itertools.count()
_folder = functools.cache(tempfile.TemporaryDirectory)


def _build(source, *options, mode=ctypes.RTLD_LOCAL):
    path = Path(_folder().name) / f"{next(_numbers)}.so"
    command = ["g++", "-std=c++17", "-shared", "-fPIC", "-pipe", *options, "-o", path, "-x", "c++", "-"]
    done = subprocess.run(command, input=source, capture_output=True, text=True)
    assert done.returncode == 0, f"{done.stderr}\n{source}"
    return ctypes.CDLL(str(path), mode)


@functools.cache
def _scheduler():
    source = (HERE / "scheduler.cpp").read_text()
    library = _build(source, "-O1", "-fcf-protection=none", mode=ctypes.RTLD_GLOBAL)
    library.launch.restype = ctypes.c_bool
    return library


@functools.cache
def _compiled(source):
    _scheduler()
    ctypes.CDLL("libm.so.6", ctypes.RTLD_GLOBAL)
    sources.append(source)
    exports = "".join(f"EXPORT({name})\n" for name in re.findall(r"__global__ void (\w+)", source))
    # The namespace hides the overloads of `exp` and the rest from the compiler's own.
    whole = f"namespace cuda {{\n{(HERE / 'shim.h').read_text()}{source}{exports}}}"
    return _build(whole, "-nostdlib", "-fno-exceptions", "-fno-gnu-unique", "-fwrapv", "-Wl,-Bsymbolic")


def _code(dtype):
    return dtype.itemsize + (4000 if dtype.kind == "V" else 100 * "buif".index(dtype.kind))


class Pointer:
    def __init__(self, array):
        self.address, self.dtype = array.ctypes.data, array.dtype


def launch(source, name, grid, block, arguments):
    """Each argument is a `Pointer`, a NumPy scalar, or a NumPy array of one element that stands for a struct."""
    (columns, rows), (threads,) = (*grid, 1)[:2], block
    assert 0 < columns < 2**31 and 0 < rows < 2**16 and 0 < threads <= 1024, f"CUDA refuses {grid} by {block}"
    assert all(isinstance(each, Pointer | np.generic) or each.size == 1 for each in arguments)
    values = [np.array(each.address, np.uint64) if isinstance(each, Pointer) else np.array(each) for each in arguments]
    assert sum(each.nbytes for each in values) <= 4096, "the parameters are too large"
    with _lock:
        library, expected = _compiled(source), (ctypes.c_int * 512)()
        count = library[f"describe_{name}"](expected)
        given = [-_code(each.dtype) if isinstance(each, Pointer) else _code(each.dtype) for each in arguments]
        assert given == expected[:count], f"the arguments do not match the parameters of {name}"
        addresses = (ctypes.c_void_p * count)(*[each.ctypes.data for each in values])
        together = _scheduler().launch(library[f"call_{name}"], addresses, columns, rows, threads)
    assert together, f"some threads of {name} skip a barrier"
