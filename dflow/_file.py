"""The model file. docs/file-format.md defines it."""

import hashlib
import json
import os
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import safetensors
import safetensors.numpy

from dflow import _checks as checks
from dflow._arrays import Floats
from dflow._blueprint.blueprint import Blueprint
from dflow._errors import FileError, FormatError, MissingFileError, OptionError
from dflow._model import Model, need_model
from dflow._training.checkpoint import Checkpoint

VERSION = "1"
_DIGEST = "dflow.digest"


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
    metadata = {"dflow.version": VERSION}
    tensors: dict[str, Floats] = {}
    if isinstance(model, Checkpoint):
        progress, tensors = model._stored()
        metadata["dflow.checkpoint"] = json.dumps(progress)
        model = model.model
    metadata["dflow.blueprint"] = need_model("save", model).blueprint.to_json()
    metadata["dflow.history"] = json.dumps(model.history)
    tensors.update(model.params)
    metadata[_DIGEST] = _digest(metadata, tensors)
    with _file_errors("write", path) as file:
        try:
            content = safetensors.numpy.save(tensors, metadata)
        except safetensors.SafetensorError as error:
            raise FormatError(f"Cannot save {file}: {error}") from None
        _replace(file.resolve(), content)


@checks.public
def load(path: str | os.PathLike[str]) -> Any:
    """The model or checkpoint that `save` wrote. Nothing in the file is run as code.

    >>> d.save(d.init(pipe(d.sequence(3), d.gru(8))), "model.safetensors")
    >>> d.load("model.safetensors").blueprint.width
    8
    """
    with _file_errors("read", path) as file:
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
        if metadata["dflow.version"] != VERSION:
            raise ValueError(
                f"It has format version {metadata['dflow.version']}, and this dflow reads "
                f"{VERSION}. Upgrade dflow."
            )
        tensors = {name: reader.get_tensor(name) for name in reader.keys()}  # noqa: SIM118
    if metadata.get(_DIGEST) != _digest(metadata, tensors):
        raise ValueError("It is damaged: its contents do not match its digest.")
    return metadata, tensors


def _value(metadata: Mapping[str, str], tensors: dict[str, Floats]) -> Model | Checkpoint:
    blueprint = Blueprint.from_json(metadata["dflow.blueprint"])
    history = [dict(record) for record in json.loads(metadata["dflow.history"])]
    if "dflow.checkpoint" not in metadata:
        return Model(blueprint, tensors)._with_history(history)
    params = {name: tensors.pop(name) for name in blueprint._graph.parameters}
    model = Model(blueprint, params)._with_history(history)
    return Checkpoint._restored(model, json.loads(metadata["dflow.checkpoint"]), tensors)


def _digest(metadata: Mapping[str, str], tensors: Mapping[str, Floats]) -> str:
    fields: list[Any] = []
    for key in sorted(metadata):
        if key.startswith("dflow.") and key != _DIGEST:
            fields += [key.encode(), metadata[key].encode()]
    for name, tensor in sorted(tensors.items()):
        if tensor.dtype != "<f4":
            raise ValueError(f"It is damaged: {name!r} is not float32.")
        fields += [name.encode(), ",".join(map(str, tensor.shape)).encode(), tensor]
    digest = hashlib.sha256()
    for field in fields:
        digest.update(memoryview(field).nbytes.to_bytes(8, "little"))
        digest.update(field)
    return digest.hexdigest()


def _replace(file: Path, content: bytes) -> None:
    draft = file.with_name(f".dflow-{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("xb") as stream:
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())
        with suppress(FileNotFoundError):
            draft.chmod(file.stat().st_mode)
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def _file_errors(verb: str, path: object) -> Iterator[Path]:
    if not isinstance(path, str | os.PathLike):
        raise checks.refuse("path", "a string or a Path", path)
    file = Path(os.path.expanduser(path))
    if not file.name or "\0" in str(file):
        raise FileError(f"Cannot {verb} {path!r}: it is not the name of a file.")
    try:
        yield file
    except OSError as error:
        kind = MissingFileError if isinstance(error, FileNotFoundError) else FileError
        raise kind(f"Cannot {verb} {path}: {error.strerror or error}.") from None
