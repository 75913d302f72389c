"""The two kinds of Keras file, each as a configuration and its weights."""

from __future__ import annotations

import io
import json
import re
import zipfile
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from dflow._base.errors import FormatError
from dflow._exchange.building.builder import Array
from dflow._exchange.formats import in_float32, opening

# Arrays, each with its path.
Named = list[tuple[tuple[str, ...], Array]]

_NAMES = "kernel recurrent_kernel bias gamma beta moving_mean moving_variance mean variance count"
_ORDER = {name: at for at, name in enumerate(_NAMES.split())}


@dataclass(frozen=True)
class Weights:
    """A layer's arrays in Keras's order, each with its path below the layer."""

    arrays: Sequence[tuple[tuple[str, ...], Array]]
    # A .keras file names its groups after the layers' classes, and an .h5 file after the layers.
    by_class: bool

    def of_layers(self, layers: Sequence[Mapping[str, Any]]) -> list[Weights]:
        """The share of each layer of a model."""
        seen: Counter[str] = Counter()
        shares = []
        for layer in layers:
            key = layer["config"].get("name")
            if self.by_class:
                stem = _snake_case(layer["class_name"])
                key = f"{stem}_{seen[stem]}" if seen[stem] else stem
                seen[stem] += 1
            shares.append(Weights(self._below(key), self.by_class))
        return shares

    def _below(self, key: str) -> list[tuple[tuple[str, ...], Array]]:
        if self.by_class:
            return [(path[2:], array) for path, array in self.arrays if path[1:2] == (key,)]
        # The weights of a model within a model may or may not have its name in their paths.
        leading = [(path[1:], array) for path, array in self.arrays if path[0] == key]
        return leading or [(path, array) for path, array in self.arrays if key in path[:-1]]


@dataclass(frozen=True)
class Saved:
    file: Path
    config: Mapping[str, Any]
    version: tuple[int, ...]
    weights: Weights


def read_file(path: object) -> Saved:
    with opening(path, "a .keras or .h5 file", "keras", "hdf5") as (file, kind):
        return _read_archive(file) if kind == "keras" else _read_h5(file)


def _read_h5(file: Path) -> Saved:
    with h5py.File(file) as root:
        if "model_config" not in root.attrs:
            raise FormatError(
                f"Cannot import {file}. It holds weights without an architecture. Build the model "
                "in Keras, call load_weights, and save the whole with model.save('model.keras'). "
                "Or write the blueprint, and use read_params(path)."
            )
        ordered = _by_name(root["model_weights"], _arrays(root, file), "model_weights/")
        (config,), (version,) = (_texts(root, key) for key in ("model_config", "keras_version"))
    return Saved(file, json.loads(config), _version(version), Weights(ordered, by_class=False))


def _read_archive(file: Path) -> Saved:
    with zipfile.ZipFile(file) as archive:
        if "model.weights.h5" not in archive.namelist():
            raise FormatError(f"Cannot import {file}. Save it with its weights in one HDF5 file.")
        config, metadata = (json.loads(archive.read(f"{n}.json")) for n in ("config", "metadata"))
        with h5py.File(io.BytesIO(archive.read("model.weights.h5"))) as root:
            arrays = _arrays(root, file)
    return Saved(
        file, config, _version(metadata["keras_version"]), Weights(_by_class(arrays), True)
    )


def read_weights(file: Path) -> Named:
    """Those of an HDF5 file, whether or not it has an architecture."""
    with h5py.File(file) as root:
        arrays = _arrays(root, file)
        if "model_weights" in root:
            return _by_name(root["model_weights"], arrays, "model_weights/")
        return _by_name(root, arrays, "") if "layer_names" in root.attrs else _by_class(arrays)


def _by_name(group: Any, arrays: Mapping[str, Array], prefix: str) -> Named:
    """The file lists a layer's trainable weights first, so their names must give the order."""

    def in_order(names: list[str]) -> list[str]:
        owners = [name.rpartition("/")[0] for name in names]

        def rank(name: str) -> tuple[int, ...]:
            owner, _, last = name.rpartition("/")
            kind = _ORDER.get(re.sub(r"(_\d+)?(:\d+)?$", "", last), len(_ORDER))
            return -f"/{owner}".count("/forward_"), owners.index(owner), kind

        return sorted(names, key=rank)

    return [
        ((layer, *name.split("/")), arrays[f"{prefix}{layer}/{name}"])
        for layer in _texts(group, "layer_names")
        for name in in_order(_texts(group[layer], "weight_names"))
    ]


def _by_class(arrays: Mapping[str, Array]) -> Named:
    named = [(tuple(re.split(r"[/\\]", name)), array) for name, array in arrays.items()]
    # Forward comes before backward, and variables count up. None has ten.
    named.sort(key=lambda each: ("backward_layer" in each[0], each[0]))
    return [each for each in named if each[0][0] in ("layers", "_layer_checkpoint_dependencies")]


def _arrays(root: Any, file: Path) -> dict[str, Array]:
    """Every array by its path. HDF5 can point into other files, and those are never read."""
    arrays: dict[str, Array] = {}
    links: dict[str, object] = {}
    root.visititems_links(links.__setitem__)
    for name, link in links.items():
        item = root[name] if isinstance(link, h5py.HardLink) else None
        if item is None or getattr(item, "external", None) or getattr(item, "is_virtual", False):
            raise FormatError(f"Cannot import {file}. Its {name!r} points elsewhere. Save it anew.")
        if isinstance(item, h5py.Dataset) and not name.startswith("optimizer"):
            arrays[name] = in_float32(np.asarray(item))
    return arrays


def _texts(group: Any, key: str) -> list[str]:
    return [
        each.decode() if isinstance(each, bytes) else each
        for each in np.ravel(group.attrs[key]).tolist()
    ]


def _version(text: str) -> tuple[int, ...]:
    """TensorFlow's own Keras went by older numbers until the two were merged, as 2.4."""
    return (2, 4) if text.endswith("-tf") else tuple(map(int, re.findall(r"\d+", text)[:3]))


def _snake_case(name: str) -> str:
    """As Keras makes it: SimpleRNN is simple_rnn, and Conv1D is conv1d."""
    return re.sub("([a-z])([A-Z])", r"\1_\2", re.sub("(.)([A-Z][a-z]+)", r"\1_\2", name)).lower()
