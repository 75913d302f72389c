"""The errors that dflow raises."""

from typing import Any


class Error(Exception):
    """The type of every error that dflow raises."""


class ShapeError(Error, ValueError):
    """Data, a parameter or a layer does not fit: a wrong width, length, id or name."""


class OptionError(Error, ValueError, TypeError):
    """An argument is unknown, missing, of the wrong type or out of range."""


class FormatError(Error, ValueError):
    """A file or a blueprint's JSON is damaged, newer than this dflow, or something else."""


class FileError(Error, OSError):
    """The system could not read or write a file."""


class MissingFileError(FileError, FileNotFoundError):
    """The FileError for a file or folder that does not exist."""


class ClosedError(Error):
    """A scope, or something that it owned, was used after closing."""


class SetupError(Error):
    """The JVM, a native library or the requested device is not available."""


class TrainingError(Error):
    """Training diverged. `checkpoint` is the last finished epoch's, or None if there was none."""

    checkpoint: Any = None
