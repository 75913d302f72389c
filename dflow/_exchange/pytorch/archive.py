"""Reads what `torch.save` wrote, in its zip format or the one before, without PyTorch.

The file is a pickle, which names functions to call. None of them is imported: tensors become
arrays, ordered dicts stay, and any other object becomes one that does nothing.
"""

import math
import pickle
import zipfile
from collections import OrderedDict
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np

from dflow._base.checks import MAX_SIZE
from dflow._base.errors import FormatError
from dflow._exchange.building.builder import Array

_OLD_SIGNATURE = 0x1950A86A20F9469CFC6C
_STORAGES = {
    **{"FloatStorage": "<f4", "DoubleStorage": "<f8", "HalfStorage": "<f2"},
    **{"BFloat16Storage": "V2", "LongStorage": "<i8", "IntStorage": "<i4", "ShortStorage": "<i2"},
    **{"CharStorage": "i1", "ByteStorage": "u1", "BoolStorage": "?"},
}


def read_archive(file: Path) -> object:
    """Since PyTorch 1.6: a pickle and a file for each storage, in a zip."""
    with zipfile.ZipFile(file) as archive:
        (index,) = (name for name in archive.namelist() if name.endswith("/data.pkl"))
        folder = index.removesuffix("data.pkl")
        order = f"{folder}byteorder"
        if order in archive.namelist() and archive.read(order) != b"little":
            raise FormatError(f"Cannot read {file}: it is big-endian. Load and save it again.")
        reader = _Reader(archive.open(index), file, sum(e.file_size for e in archive.infolist()))
        content = reader.load()
        for key, storage in reader.storages.items():
            _fill(storage, archive.open(f"{folder}data/{key}"))
    reader.fill_negatives()
    return content


def read_stream(file: Path) -> object:
    """Before PyTorch 1.6: five pickles, and then each storage after its size."""
    with file.open("rb") as stream:
        readers = [_Reader(stream, file, file.stat().st_size) for _ in range(5)]
        if readers[0].load() != _OLD_SIGNATURE:
            raise FormatError(
                f"Cannot read {file}. It is a plain pickle, whose loading could run code. If you "
                "trust it, load it yourself and save its state_dict() with torch.save."
            )
        _, _, content, keys = (reader.load() for reader in readers[1:])
        storages = readers[3].storages
        if set(keys) != set(storages):
            raise ValueError("some tensors have no data")
        for key in keys:
            stream.read(8)
            _fill(storages[key], stream)
    readers[3].fill_negatives()
    return content


def _fill(storage: Array, stream: IO[bytes]) -> None:
    storage[:] = np.frombuffer(stream.read(storage.nbytes), storage.dtype, storage.size)


class _Inert:
    def __init__(self, *_: object, **__: object) -> None: ...

    __call__ = __setstate__ = __setitem__ = append = extend = __init__


class _Reader(pickle.Unpickler):
    """storages: the memory that the arrays view, which is still to be filled."""

    def __init__(self, stream: IO[bytes], file: Path, room: int) -> None:
        super().__init__(stream, encoding="latin1")
        self._file, self._room = file, room
        self.storages: dict[str, Array] = {}
        self._negatives: dict[int, tuple[Array, Array]] = {}

    def find_class(self, module: str, name: str) -> Any:
        """Each function and class is a new one, so that nothing lasts if the file changes it."""
        if (module, name) == ("collections", "OrderedDict"):
            return OrderedDict
        if module == "torch" and name in _STORAGES:
            return _STORAGES[name]
        if module == "torch._utils" and name in ("_rebuild_tensor", "_rebuild_tensor_v2"):
            return lambda *arguments: self._tensor(*arguments)
        if module == "torch._utils" and name.startswith("_rebuild_parameter"):
            return lambda data, *_: data
        if module in ("torch._utils", "torch._tensor") or (
            module in ("torch", "torch.storage") and name.endswith("Storage")
        ):
            raise FormatError(
                f"Cannot read {self._file}. It holds a sparse, quantized or other special tensor "
                f"({name}). Save plain float tensors."
            )
        return type("Inert", (_Inert,), {})

    def persistent_load(self, identity: Any) -> Any:
        if identity[0] != "storage":
            return self.find_class("", "")
        _, dtype, key, _, size, *view = identity
        if key not in self.storages:
            self._room -= size * np.dtype(dtype).itemsize
            if self._room < 0 or dtype not in _STORAGES.values() or any(view):
                raise ValueError("its tensors do not fit in it")
            self.storages[key] = np.empty(size, dtype)
        return self.storages[key]

    def _tensor(self, storage: Array, *details: Any) -> Array:
        """A tensor's metadata, which comes sixth, may say that it is the negative of its data."""
        if len(details) > 5 and details[5] and details[5].get("neg"):
            _, storage = self._negatives.setdefault(id(storage), (storage, np.empty_like(storage)))
        return _view(storage, *details[:3])

    def fill_negatives(self) -> None:
        """To be called once the storages are filled. Two opaque bytes are bfloat16."""
        for storage, negative in self._negatives.values():
            halves = storage.dtype == "V2"
            negative[:] = (storage.view("<u2") ^ 0x8000).view("V2") if halves else -storage


def _view(storage: Array, offset: int, shape: Sequence[int], strides: Sequence[int]) -> Array:
    """The bounds are checked here, since NumPy lets any view of an empty storage through."""
    if math.prod(shape) > MAX_SIZE:
        raise ValueError(f"a tensor has more than {MAX_SIZE:,} values")
    last = offset + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
    if min((offset, *shape, *strides)) < 0 or (all(shape) and last >= len(storage)):
        raise ValueError("a tensor lies outside its data")
    steps = [stride * storage.itemsize for stride in strides]
    return np.ndarray(shape, storage.dtype, storage, offset * storage.itemsize, steps)
