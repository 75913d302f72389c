"""Calls into Java. Arrays cross as raw addresses; Bridge.java says what each call expects."""

import array
import functools
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from numpy.typing import NDArray

from dflow._errors import ClosedError, Error, FileError, FormatError, SetupError, ShapeError
from dflow._jvm import start

Frame = Sequence[NDArray[Any] | None]

_ERRORS: dict[str, type[Error]] = {
    "dflow.DflowException": Error,
    "dflow.ShapeException": ShapeError,
    "dflow.FormatException": FormatError,
    "dflow.FileException": FileError,
    "dflow.ClosedException": ClosedError,
    "dflow.SetupException": SetupError,
}


@functools.cache
def _method(name: str) -> Any:
    owner, _, method = name.rpartition(".")
    return getattr(start.connect().JClass(f"dflow.internal.{owner or 'bridge.Bridge'}"), method)


def call(name: str, *arguments: Any) -> Any:
    """Calls a static method: Bridge's by its name, another by its path under dflow.internal.

    No Java exception gets past here.
    """
    jpype = start.connect()
    try:
        return _method(name)(*arguments)
    except jpype.JException as error:
        kind, message = str(error.getClass().getName()), str(error.getMessage())
        if kind == "java.lang.OutOfMemoryError":
            failure = Error(f"Out of memory in the JVM ({message}). Use a smaller batch.")
        elif kind in _ERRORS:
            failure = _ERRORS[kind](message)
        else:
            failure = Error(f"A fault in dflow itself; please report it.\n{error.stacktrace()}")
    raise failure  # Out here it has no Java exception as its context, and so it can be pickled.


def call_with(name: str, frame: Frame, *arguments: Any) -> Any:
    """Calls a method whose first arguments are a table of contiguous arrays."""
    table = array.array("q")
    for each in frame:
        if each is not None and not each.flags.c_contiguous:
            raise Error("A fault in dflow itself; please report it: an array is not contiguous.")
        table.extend((0, -1) if each is None else (each.ctypes.data, each.nbytes))
    return call(name, table.buffer_info()[0], len(frame), *arguments)


def closer(owner: object, resource: Any) -> Callable[[], object]:
    """A function that closes a Java resource, and that runs by itself when the owner is dropped."""
    close = functools.partial(_close, resource)
    weakref.finalize(owner, close).atexit = False
    return close


def _close(resource: Any) -> None:
    if start.running():
        call("close", resource)
