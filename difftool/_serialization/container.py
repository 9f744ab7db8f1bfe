"""The safetensors file itself: named arrays and a little text. It also says what is wrong with any other file."""

import json
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from ..backends.namespace import Array

_AS_STORED = {
    "BOOL": "?",
    "U8": "u1",
    "I8": "i1",
    "I16": "<i2",
    "I32": "<i4",
    "I64": "<i8",
    "F16": "<f2",
    "F32": "<f4",
    "F64": "<f8",
}
_WIDENED = {"U16": ("<u2", "int32"), "U32": ("<u4", "int64")}

PROGRAM_VERSION_KEY = "difftool.jit"
"""The metadata entry that marks a saved program."""

_CONVERT = "Where PyTorch is installed, convert it: safetensors.torch.save_file(torch.load(old), new)."


class FileError(Exception):
    """`problem` completes a sentence that starts with the file's name."""

    def __init__(self, problem: str, remedy: str = "") -> None:
        self.problem, self.remedy = problem, remedy


def write(arrays: dict[str, Array], metadata: dict[str, str]) -> bytes:
    # The library copies memory as it lies, whatever the strides.
    dense = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    try:
        return safetensors.numpy.save(dense, metadata)
    except safetensors.SafetensorError as error:
        raise ValueError(f"save: {error}. Long lists of numbers fit better as tensors.") from None


def read(data: bytes) -> tuple[dict[str, Array], dict[str, str]]:
    """The arrays, writable and in the order of the file, and the metadata."""
    if not isinstance(data, bytes):
        raise FileError("was opened as text", 'Open it with "rb".')
    header = _header(data)
    try:
        entries = dict(safetensors.deserialize(data))
    except safetensors.SafetensorError as error:
        raise _damage(data, header, error) from None
    arrays = {name: _array(name, entries[name]) for name in header if name in entries}
    return arrays, header.get("__metadata__") or {}


def require_version(found: str, known: int) -> None:
    if found != str(known):
        problem = f"has format version {found}, and this difftool reads only version {known}"
        raise FileError(problem, "Upgrade difftool.")


def _header_end(data: bytes) -> int:
    return 8 + int.from_bytes(data[:8], "little")


def _header(data: bytes) -> dict[str, Any]:
    if data[8:9] != b"{":
        raise _foreign(data)
    if _header_end(data) > len(data):
        raise _truncated(data, _header_end(data))
    try:
        header: dict[str, Any] = json.loads(data[8 : _header_end(data)])
    except (ValueError, RecursionError):
        raise FileError("is damaged: its header is not valid JSON") from None
    return header


def _foreign(data: bytes) -> FileError:
    if not data:
        return FileError("is empty, or has been read to its end already")
    if data.startswith(b"PK\x03\x04") and b".npy" in data[:300]:
        return FileError("is a NumPy .npz archive", "Open it with numpy.load.")
    if data.startswith(b"PK\x03\x04") and b".pkl" not in data[:400]:
        return FileError("is a zip archive, not a safetensors file")
    if data.startswith(b"PK\x03\x04") or (data[0] == 0x80 and data[1:2] in (b"\2", b"\3", b"\4", b"\5")):
        return FileError(
            "is a pickle, as torch.save writes. Loading one can run any code, so difftool does not", _CONVERT
        )
    if data.startswith(b"version https://git-lfs"):
        return FileError("is a Git LFS pointer, not the data itself", "Fetch it with `git lfs pull`.")
    if len(data) <= 8:
        return FileError(f"is truncated: it has only {len(data)} bytes")
    return FileError(f"is not a safetensors file: it starts with {data[:16]!r}")


def _truncated(data: bytes, needed: int) -> FileError:
    problem = f"is truncated: it has {len(data)} bytes, and needs at least {needed}"
    return FileError(problem, "Copy or download it again.")


def _damage(data: bytes, header: dict[str, Any], error: Exception) -> FileError:
    try:
        needed = _header_end(data) + max(
            each["data_offsets"][1] for key, each in header.items() if key != "__metadata__"
        )
    except (TypeError, LookupError, ValueError):
        needed = 0
    return _truncated(data, needed) if needed > len(data) else FileError(f"is damaged: {error}")


def _array(name: str, entry: dict[str, Any]) -> Array:
    kind, memory = entry["dtype"], entry["data"]
    if kind in _AS_STORED:
        flat = np.frombuffer(memory, _AS_STORED[kind])
        # The engine compares dtypes by identity, so use NumPy's own object.
        flat = flat.view(flat.dtype.name) if flat.dtype.isnative else flat.astype(flat.dtype.name)
    elif kind == "BF16":  # The upper half of a float32.
        flat = (np.frombuffer(memory, "<u2").astype("uint32") << 16).view("float32")
    elif kind in _WIDENED:
        flat = np.frombuffer(memory, _WIDENED[kind][0]).astype(_WIDENED[kind][1])
    else:
        raise FileError(f"holds {name!r} as {kind}, a type that difftool does not have")
    try:
        return np.require(flat, requirements=["ALIGNED", "WRITEABLE"]).reshape(entry["shape"])
    except ValueError as error:
        raise FileError(f"holds {name!r} in a shape that no tensor can have: {error}") from None
