"""Tells the kinds of model file apart, so that a wrong one is met with the right advice."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dflow._base.errors import Error, FormatError
from dflow._base.paths import file_errors

_READ_PARAMS = "Write the blueprint, and read the parameters with read_params(path)."
_FROM_TORCH = f"Load it into its module, and use from_torch(module, example). Or: {_READ_PARAMS}"
_ADVICE = {
    "keras": "It is a Keras file. Use from_keras(path).",
    "hdf5": "It is an HDF5 file. If Keras saved it, use from_keras(path).",
    "onnx": "It looks like an ONNX file. Use from_onnx(path).",
    "pytorch": f"It is a PyTorch file. {_FROM_TORCH}",
    "pickle": f"It is a pickle, perhaps an old PyTorch file. {_FROM_TORCH}",
    "npz": f"It holds NumPy arrays and no architecture. {_READ_PARAMS}",
    "safetensors": f"It is a safetensors file. If dflow saved it, use load. If not: {_READ_PARAMS}",
    "pointer": "It is a Git LFS pointer to the real file. Fetch that with `git lfs pull`.",
    "broken zip": "It is a truncated or damaged archive. Copy or save it again.",
    "empty": "It is empty. Copy or save it again.",
}


@contextmanager
def opening(path: object, expected: str, *kinds: str) -> Iterator[tuple[Path, str]]:
    """A file of one of the kinds, and its kind. A library that fails on it gives a FormatError."""
    with file_errors("read", path) as file:
        kind = _kind(file)
    if kind not in kinds:
        raise FormatError(f"Cannot read {file}. {_ADVICE.get(kind, f'It is not {expected}.')}")
    try:
        yield file, kind
    except Error:
        raise
    except Exception as error:  # Each reader has its own errors, and lets others through.
        raise FormatError(
            f"Cannot read {file}. It is truncated or damaged ({error}). Copy or save it again."
        ) from None


def _kind(file: Path) -> str:
    with file.open("rb") as stream:
        start = stream.read(16)
    if start.startswith(b"PK\x03\x04"):
        return _archive_kind(file)
    if start[8:9] == b"{" and start[5:8] == b"\0\0\0":
        return "safetensors"
    signatures = {b"\x89HDF": "hdf5", b"\x80": "pickle", b"\x08": "onnx", b"version h": "pointer"}
    kinds = (kind for signature, kind in signatures.items() if start.startswith(signature))
    return next(kinds, "unknown") if start else "empty"


def _archive_kind(file: Path) -> str:
    try:
        with zipfile.ZipFile(file) as archive:
            names = archive.namelist()
    except (zipfile.BadZipFile, ValueError, NotImplementedError):
        return "broken zip"
    endings = {"config.json": "keras", "data.pkl": "pytorch", ".npy": "npz"}
    kinds = (kind for end, kind in endings.items() if any(name.endswith(end) for name in names))
    return next(kinds, "unknown")


def in_float32(array: NDArray[Any]) -> NDArray[Any]:
    """A copy, with floats as float32. Two opaque bytes are bfloat16, which NumPy lacks."""
    if array.dtype == "V2":
        return np.asarray(array.view("<u2").astype("<u4") << 16).view("<f4")
    with np.errstate(over="ignore"):
        return array.astype(np.float32 if array.dtype.kind == "f" else array.dtype, order="C")
