"""Callers' paths: writing to one safely, and the errors of using one."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from dflow._base import checks
from dflow._base.errors import FileError, MissingFileError


def write_atomically(file: Path, *parts: Any) -> None:
    if file.exists() and not (file.is_file() or file.is_dir()):
        raise OSError("it is a pipe or a device, which a new file would replace")
    temporary = file.with_name(f".dflow-{secrets.token_hex(8)}.tmp")
    try:
        with temporary.open("xb") as stream:
            with suppress(FileNotFoundError):
                temporary.chmod(file.stat().st_mode)
            stream.writelines(parts)
            stream.flush()
            os.fsync(stream.fileno())
        temporary.replace(file)
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def file_errors(verb: str, path: object) -> Iterator[Path]:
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
