"""The errors that dflow raises."""

from typing import Any


class Error(Exception):
    """The type of every error that dflow raises.

    >>> try:
    ...     d.dense(0)
    ... except d.Error as error:
    ...     print(type(error).__name__)
    OptionError
    """


class ShapeError(Error, ValueError):
    """Data, a parameter or a layer does not fit: a wrong width, length, id or name.

    >>> try:
    ...     pipe(d.vector(3), d.columns(0, 4))
    ... except d.ShapeError as error:
    ...     print(error)
    columns asks for columns 0 to 4, but its input has width 3.
    """


class OptionError(Error, ValueError, TypeError):
    """An argument is unknown, missing, of the wrong type or out of range.

    >>> try:
    ...     d.lstm(8, bidirectional=True)
    ... except d.OptionError as error:
    ...     print(error)
    lstm has no option 'bidirectional'. Write direction='both'.
    """


class FormatError(Error, ValueError):
    """A file or a blueprint's JSON is damaged, newer than this dflow, or something else.

    >>> try:
    ...     d.State.from_bytes(b"hello")
    ... except d.FormatError as error:
    ...     print(error)
    Cannot load the state. It is not a dflow state.
    """


class UnsupportedError(FormatError):
    """A model has a layer or an option that an import or export could not carry over exactly.

    >>> issubclass(d.UnsupportedError, d.FormatError)
    True
    """


class FileError(Error, OSError):
    """The system could not read or write a file.

    >>> try:
    ...     d.load("absent.safetensors")
    ... except d.FileError as error:
    ...     print(isinstance(error, FileNotFoundError))
    True
    """


class MissingFileError(FileError, FileNotFoundError):
    """The FileError for a file or folder that does not exist."""


class ClosedError(Error):
    """A scope, or something that it owned, was used after closing.

    >>> with d.scope() as scope:
    ...     net = scope.compile(d.init(pipe(d.vector(3), d.dense(2))))
    >>> try:
    ...     net(np.ones((4, 3)))
    ... except d.ClosedError as error:
    ...     print("closed" in str(error))
    True
    """


class SetupError(Error):
    """The JVM, a native library, an optional package or the requested device is not available.

    >>> try:
    ...     scope = d.scope(device="cuda")
    ... except d.SetupError:
    ...     scope = d.scope(device="cpu")
    >>> type(scope).__name__
    'Scope'
    """


class TrainingError(Error):
    """Training diverged. `checkpoint` is the last finished epoch's, or None if there was none.

    >>> model = d.init(pipe(d.vector(1), d.dense(1)))
    >>> try:
    ...     d.fit(model, [[10], [20]], [1, 2], loss="mse", optimizer=d.sgd(1.0), epochs=100)
    ... except d.TrainingError as error:
    ...     print(error.checkpoint.epoch > 0)
    True
    """

    checkpoint: Any = None
