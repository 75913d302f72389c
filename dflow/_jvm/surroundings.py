"""Keeps the start of a JVM from disturbing the rest of the process."""

import contextlib
import ctypes
import functools
import locale
import os
import signal
import sys
import threading
from collections.abc import Iterator
from typing import Any

_of_the_jvm: dict[int, Any] = {}


@contextlib.contextmanager
def interrupts_deferred() -> Iterator[None]:
    """Holds Ctrl-C back. A JVM starts only once, so JPype cannot recover from half a start."""
    handler, caught = signal.getsignal(signal.SIGINT), []
    if handler is None or threading.current_thread() is not threading.main_thread():
        yield
        return
    signal.signal(signal.SIGINT, lambda *_: caught.append(True))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)  # A host's JVM may have taken it over, too.
    if caught:
        signal.raise_signal(signal.SIGINT)


@contextlib.contextmanager
def process_preserved() -> Iterator[None]:
    """Undoes what a starting JVM does to the process: its signals, locale and limit on files."""
    with contextlib.ExitStack() as undo:
        undo.callback(locale.setlocale, locale.LC_ALL, locale.setlocale(locale.LC_ALL))
        if sys.platform != "win32":
            import resource

            files = resource.RLIMIT_NOFILE
            undo.callback(resource.setrlimit, files, resource.getrlimit(files))
            undo.enter_context(_handlers_preserved())
        if sys.platform == "linux":
            # Java's profilers use this one. Each thread that enters Java has it unblocked.
            undo.enter_context(_variable("_JAVA_SR_SIGNUM", str(signal.SIGRTMAX - 1)))
            # Under LC_ALL=C Python names files in UTF-8, but a JVM would start with ASCII alone.
            utf8 = sys.getfilesystemencoding() == "utf-8"
            if utf8 and locale.nl_langinfo(locale.CODESET) != "UTF-8":
                undo.enter_context(_variable("LC_ALL", "C.UTF-8"))
        yield


@contextlib.contextmanager
def _handlers_preserved() -> Iterator[None]:
    """Through sigaction, which knows handlers that are not Python's, and works on any thread."""
    actions = {int(each): _action(each) for each in signal.valid_signals() - _faults()}
    # Java sends itself these, to break off blocked I/O and to profile. By default they would kill.
    for number in (signal.SIGRTMAX - 2, signal.SIGRTMAX - 1) if sys.platform == "linux" else ():
        if not actions[number][0]:
            del actions[number]
    try:
        yield
    finally:
        for number, action in actions.items():
            if _action(number)[0] != action[0]:
                _libc().sigaction(number, action, None)


def guard_fault_handlers() -> None:
    """Puts back the JVM's handlers if they were reset, as PyTorch Lightning does after each fit.

    The first call notes them.
    """
    for number in _faults() if sys.platform != "win32" else ():
        now = _action(number)
        if not now[0] and number in _of_the_jvm:
            _libc().sigaction(number, _of_the_jvm[number], None)
        _of_the_jvm.setdefault(number, now)


def _faults() -> set[int]:
    return {signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL}


@functools.cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None)


def _action(number: int) -> Any:
    """No system's struct sigaction is larger than this, and each starts with the handler."""
    action = (ctypes.c_void_p * 32)()
    _libc().sigaction(number, None, action)
    return action


@contextlib.contextmanager
def _variable(name: str, value: str) -> Iterator[None]:
    before = os.environ.get(name)
    os.environ[name] = value
    try:
        yield
    finally:
        if before is None:
            del os.environ[name]
        else:
            os.environ[name] = before
