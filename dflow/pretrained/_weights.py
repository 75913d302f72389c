"""Finds pretrained weights, in a folder or on the Hugging Face Hub."""

import os
import re
from pathlib import Path
from typing import Any

import safetensors.numpy

from dflow._base import checks
from dflow._base.errors import FormatError, SetupError
from dflow._base.extras import optional
from dflow._base.paths import file_errors

_FILE = "model.safetensors"
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")


def read_weights(subject: str, source: Any, revision: str | None) -> dict[str, Any]:
    """`source` is a hub name, unless it is a path or names a folder."""
    if not isinstance(source, str | os.PathLike):
        raise checks.refuse(f"{subject}: source", "a hub name or a folder", source)
    named = isinstance(source, str) and _HUB_NAME.fullmatch(source) and not os.path.exists(source)
    path = _download(subject, str(source), revision) if named else Path(source, _FILE)
    with file_errors("read", path) as file:
        file.open("rb").close()  # For the system's own account of a file that cannot be read.
    try:
        return dict(safetensors.numpy.load_file(file))
    except (safetensors.SafetensorError, TypeError) as error:
        raise FormatError(f"Cannot load {file}. It is truncated or damaged ({error}).") from None


def _download(subject: str, name: str, revision: str | None) -> Path:
    hub = optional("huggingface_hub", "pretrained")
    try:
        return Path(hub.hf_hub_download(name, _FILE, revision=revision))
    except Exception as error:  # The hub's own errors, and those of whichever HTTP client it uses.
        raise SetupError(
            f"{subject} could not download {name!r}, and finds no copy in the cache or in a folder "
            f"of that name. With no network, put its {_FILE} in a folder, and pass that as "
            f"source=. The hub's client said: {error}"
        ) from None
