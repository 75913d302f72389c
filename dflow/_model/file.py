"""The model file. docs/file-format.md defines it."""

import hashlib
import json
import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors

from dflow._base import checks, memory
from dflow._base.arrays import Floats
from dflow._base.errors import FormatError, OptionError
from dflow._base.paths import file_errors, write_atomically
from dflow._blueprint.blueprint import Blueprint, graph_of
from dflow._data.schema import NO_SCHEMA, Schema
from dflow._model.checkpoint import Checkpoint, from_stored, to_stored
from dflow._model.history import History, chosen_epoch
from dflow._model.model import Model, history_of, need_model, schema_of, with_history, with_schema

VERSIONS = ("1", "2")
_DIGEST = "dflow.digest"
_BEST = "dflow.best_epoch"
_SCHEMA = "dflow.schema"
_MAX_HEADER = 100_000_000


@checks.public
def save(model: Model | Checkpoint, path: str | os.PathLike[str]) -> None:
    """Writes a model or a checkpoint as one safetensors file. An old file is replaced atomically.

    >>> model = d.init(pipe(d.sequence(3), d.gru(8)))
    >>> d.save(model, "model.safetensors")
    >>> d.load("model.safetensors") == model
    True
    """
    if isinstance(model, str | os.PathLike):
        raise OptionError("save takes the model first, and then the path.")
    metadata = {}
    tensors: dict[str, Floats] = {}
    if isinstance(model, Checkpoint):
        progress, tensors = to_stored(model)
        metadata["dflow.checkpoint"] = json.dumps(progress)
        model = model.model
    graph = graph_of(need_model("save", model).blueprint)
    metadata |= {"dflow.version": str(graph.format), "dflow.blueprint": graph.json}
    metadata["dflow.history"] = json.dumps(model.history)
    if schema_of(model) != NO_SCHEMA:
        metadata[_SCHEMA] = schema_of(model).to_json()
    if best := chosen_epoch(history_of(model)):
        metadata[_BEST] = str(best)
    tensors.update(model.params)
    metadata[_DIGEST] = digest_of(metadata, tensors)
    with file_errors("write", path) as file:
        try:
            Blueprint.from_json(metadata["dflow.blueprint"])
            header = _header(metadata, tensors)
        except FormatError as error:
            raise FormatError(f"Cannot save {file}, since it would not load. {error}") from None
        write_atomically(Path(os.path.realpath(file)), header, *tensors.values())


def _header(metadata: Mapping[str, str], tensors: Mapping[str, Floats]) -> bytes:
    """What comes before the tensors.

    The library's writer would first copy them all, and it aborts the process if they do not fit.
    """
    entries: dict[str, Any] = {"__metadata__": metadata}
    end = 0
    for name, tensor in tensors.items():
        start, end = end, end + tensor.nbytes
        entries[name] = {"dtype": "F32", "shape": tensor.shape, "data_offsets": [start, end]}
    text = json.dumps(entries, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)  # Readers that map the file want its tensors aligned.
    if len(text) > _MAX_HEADER:
        raise FormatError("Its blueprint and history are over the limit of 100 MB.")
    return len(text).to_bytes(8, "little") + text


@checks.public
def load(path: str | os.PathLike[str]) -> Any:
    """The model or checkpoint that `save` wrote. Nothing in the file is run as code.

    >>> d.save(d.init(pipe(d.sequence(3), d.gru(8))), "model.safetensors")
    >>> d.load("model.safetensors").blueprint.width
    8
    """
    with file_errors("read", path) as file:
        file.open("rb").close()  # For the system's own account of a file that cannot be read.
        try:
            return _value(*_read(file))
        except safetensors.SafetensorError as error:
            reason = f"It is truncated, damaged or not a safetensors file ({error})."
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
            reason = f"It lacks {error}." if isinstance(error, KeyError) else str(error)
    raise FormatError(f"Cannot load {file}. {reason}")


def _read(file: Path) -> tuple[dict[str, str], dict[str, Floats]]:
    with safetensors.safe_open(file, framework="numpy") as reader:
        metadata = reader.metadata() or {}
        if "dflow.version" not in metadata:
            raise ValueError(
                "It holds tensors but no blueprint. Describe the network, and pass the tensors to "
                "Model(blueprint, params)."
            )
        if metadata["dflow.version"] not in VERSIONS:
            raise ValueError(
                f"It has format version {metadata['dflow.version']}, and this dflow reads "
                f"up to {VERSIONS[-1]}. Upgrade dflow."
            )
        names = reader.keys()
        # The tensors are read, and then copied into a model.
        size = 2 * sum(_size(name, reader.get_slice(name)) for name in names)
        memory.need(size)
        np.empty(size, np.uint8)  # Past a ulimit this raises, where the library would panic.
        tensors = {name: reader.get_tensor(name) for name in names}
    if metadata.get(_DIGEST) != digest_of(metadata, tensors):
        raise ValueError("It is damaged: its contents do not match its digest.")
    return metadata, tensors


def _size(name: str, tensor: Any) -> int:
    """The bytes of a tensor that is still in the file."""
    if tensor.get_dtype() != "F32":
        raise ValueError(f"It is damaged: {name!r} is not float32.")
    if not 0 < (size := math.prod(tensor.get_shape())) <= checks.MAX_SIZE:
        raise ValueError(f"It is damaged: {name!r} is empty, or past {checks.MAX_SIZE:,} values.")
    return 4 * int(size)


def _value(metadata: Mapping[str, str], tensors: dict[str, Floats]) -> Model | Checkpoint:
    blueprint = Blueprint.from_json(metadata["dflow.blueprint"])
    history = _history(metadata["dflow.history"], metadata.get(_BEST))
    schema = Schema.from_json(metadata[_SCHEMA]) if _SCHEMA in metadata else NO_SCHEMA
    if "dflow.checkpoint" not in metadata:
        return with_history(with_schema(Model(blueprint, tensors), schema), history)
    params = {name: tensors.pop(name) for name in graph_of(blueprint).parameters}
    model = with_history(with_schema(Model(blueprint, params), schema), history)
    checkpoint = from_stored(model, json.loads(metadata["dflow.checkpoint"]), tensors)
    if unused := tensors.keys() - to_stored(checkpoint)[1].keys():
        raise ValueError(f"Its optimizer has no use for {min(unused)!r}.")
    return checkpoint


def _history(text: str, best: str | None) -> History:
    # An integer too long for a float could not be shown.
    records = json.loads(text, parse_int=lambda digits: (float if digits[18:] else int)(digits))
    if not isinstance(records, list) or not all(
        isinstance(record, dict) and {int, float}.issuperset(map(type, record.values()))
        for record in records
    ):
        raise ValueError("Its history is not a list of figures by name.")
    if best is None:
        return History(records)
    return History(records, checks.count("Its best epoch", int(best), most=len(records)))


def digest_of(metadata: Mapping[str, str], tensors: Mapping[str, Floats]) -> str:
    fields: list[Any] = []
    for key in sorted(metadata):
        if key.startswith("dflow.") and key != _DIGEST:
            fields += [key.encode(), metadata[key].encode()]
    for name, tensor in sorted(tensors.items()):
        fields += [name.encode(), ",".join(map(str, tensor.shape)).encode(), tensor]
    digest = hashlib.sha256()
    for field in fields:
        digest.update(memoryview(field).nbytes.to_bytes(8, "little"))
        digest.update(field)
    return digest.hexdigest()
