"""Parameters without a blueprint, from the files that hold them."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors

from dflow._base import checks
from dflow._base.errors import FormatError, OptionError
from dflow._base.extras import optional
from dflow._exchange.building.builder import Array
from dflow._exchange.formats import in_float32, opening
from dflow._exchange.pytorch.archive import read_archive, read_stream

_TYPES = {"BF16": "V2", "BOOL": "?", **{f"F{8 * size}": f"<f{size}" for size in (2, 4, 8)}}
_TYPES |= {f"{kind}{8 * size}": f"<{kind.lower()}{size}" for kind in "IU" for size in (1, 2, 4, 8)}


def read_file(path: object, key: str | None) -> dict[str, Array]:
    expected = "a safetensors, npz, PyTorch or HDF5 file"
    with opening(path, expected, *_READERS) as (file, kind):
        groups = {name: group for name, group in _groups(_READERS[kind](file), "") if group}
        only_one = key is None and len(groups) == 1
        arrays = groups.popitem()[1] if only_one else _below(key, groups, file)
        return {name: in_float32(array) for name, array in arrays.items()}


def _groups(content: object, prefix: str) -> Iterator[tuple[str, dict[str, Array]]]:
    """Each state dict in a checkpoint, by its path. An optimizer's state has numbers for keys."""
    if isinstance(content, tuple | list):
        content = {str(at): each for at, each in enumerate(content) if isinstance(each, Mapping)}
    if isinstance(content, Mapping) and all(isinstance(key, str) for key in content):
        arrays = {key: value for key, value in content.items() if isinstance(value, np.ndarray)}
        inner = [
            each for key, value in content.items() for each in _groups(value, f"{prefix}{key}.")
        ]
        # A loss beside a state dict does not make a second one.
        if not any(group for _, group in inner) or any(each.ndim for each in arrays.values()):
            yield prefix, arrays
        yield from inner


def _below(key: str | None, groups: Mapping[str, Mapping[str, Array]], file: Path) -> Any:
    if not groups:
        raise FormatError(
            f"Cannot read {file}. It holds no state dict. Loading a whole module could run code, "
            "so save module.state_dict()."
        )
    flat = {prefix + name: group[name] for prefix, group in groups.items() for name in group}
    start = f"{key}."
    found = {name.removeprefix(start): flat[name] for name in flat if name.startswith(start)}
    if key is None or not found:
        paths = [prefix[:-1] for prefix in groups if prefix]
        keys = paths or dict.fromkeys(name.split(".")[0] for name in flat)
        fault = "several state dicts, so pass key=" if key is None else f"no tensors under {key!r}"
        raise OptionError(f"read_params: {file} holds {fault}. {checks.hint(key, keys)}")
    return found


def _read_safetensors(file: Path) -> dict[str, Array]:
    """The library's own reader for NumPy fails on bfloat16."""
    arrays = {}
    entries = safetensors.deserialize(file.read_bytes())  # type: ignore[no-untyped-call]
    for name, entry in sorted(entries):
        if entry["dtype"] not in _TYPES:
            raise FormatError(f"Cannot read {file}: {name!r} is {entry['dtype']}. Save float32.")
        arrays[name] = np.frombuffer(entry["data"], _TYPES[entry["dtype"]]).reshape(entry["shape"])
    return arrays


def _read_npz(file: Path) -> dict[str, Array]:
    with np.load(file, allow_pickle=False) as archive:
        try:
            return dict(archive)
        except ValueError as error:
            if "allow_pickle" not in str(error):
                raise
    raise FormatError(
        f"Cannot read {file}. It holds objects whose loading could run code. Save each array "
        "under its own name: np.savez(path, **arrays)."
    )


def _read_keras(file: Path) -> dict[str, Array]:
    optional("h5py", "keras")
    from dflow._exchange.keras.weights import read_layers

    return {name: np.asarray(each) for name, each in read_layers(file).items()}


_READERS = {
    "hdf5": _read_keras,
    "safetensors": _read_safetensors,
    "npz": _read_npz,
    "pytorch": read_archive,
    "pickle": read_stream,
}
