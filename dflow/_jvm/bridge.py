"""Calls into Java. Arrays cross as raw addresses; Bridge.java says what each call expects."""

import array
import ctypes
import functools
import threading
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from numpy.typing import NDArray

from dflow._base.errors import (
    ClosedError,
    Error,
    FileError,
    FormatError,
    OptionError,
    SetupError,
    ShapeError,
)
from dflow._base.memory import OutOfMemoryError
from dflow._jvm import start

Frame = Sequence[NDArray[Any] | None]

ERRORS: dict[str, type[Error]] = {
    "dflow.DflowException": Error,
    "dflow.ShapeException": ShapeError,
    "dflow.BadEventException": ShapeError,
    "dflow.OtherModelException": ShapeError,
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
    start.callers.add(caller := threading.get_ident())
    try:
        jpype = start.connect()
        try:
            return _method(name)(*arguments)
        except jpype.JException as error:
            failure = _translated(error)
        except UnicodeEncodeError as error:
            failure = OptionError(f"Java takes only valid Unicode, got {error.object!r}.")
    finally:
        start.callers.discard(caller)
    try:
        raise failure  # Out here it has no Java exception as its context, and so it can be pickled.
    finally:
        del failure  # Or a cycle would keep the call's arrays until the next collection.


def _translated(error: Any) -> Error:
    kind, message = str(error.getClass().getName()), str(error.getMessage())
    if kind == "java.lang.OutOfMemoryError":
        if "physicalbytes" in message.lower():
            return SetupError(
                f"JavaCPP was loaded before dflow, with a cap on the whole process ({message}). "
                "Start the JVM with -Dorg.bytedeco.javacpp.maxPhysicalBytes=0."
            )
        return OutOfMemoryError(
            f"Out of memory in the JVM ({message}). Use a smaller batch or fewer keyed streams, or "
            "start the JVM yourself with a larger -Xmx."
        )
    if kind == "java.nio.file.InvalidPathException":
        return FileError(f"Java cannot name the file ({message}). Start it with LC_ALL=C.UTF-8.")
    if kind not in ERRORS:
        return Error(f"A fault in dflow itself; please report it.\n{error.stacktrace()}")
    return (OutOfMemoryError if message.startswith("Out of memory") else ERRORS[kind])(message)


def call_with(name: str, frame: Frame, *arguments: Any) -> Any:
    """Calls a method whose first arguments are a table of contiguous arrays."""
    table = array.array("q")
    for each in frame:
        if each is not None and not each.flags.c_contiguous:
            raise Error("A fault in dflow itself; please report it: an array is not contiguous.")
        table.extend((0, -1) if each is None else (_address(each), each.nbytes))
    return call(name, table.buffer_info()[0], len(frame), *arguments)


def _address(values: NDArray[Any]) -> int:
    # The first way is several times as fast, but takes only writable arrays that hold something.
    if values.size and values.flags.writeable:
        return ctypes.addressof(ctypes.c_char.from_buffer(values))  # type: ignore[arg-type, unused-ignore]
    return values.ctypes.data


def closer(owner: object, resource: Any) -> Callable[[], object]:
    """A function that closes a Java resource, and that runs by itself when the owner is dropped."""
    close = functools.partial(_close, resource)
    weakref.finalize(owner, close).atexit = False
    return close


def _close(resource: Any) -> None:
    if start.running():
        call("close", resource)
