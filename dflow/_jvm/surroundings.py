"""What the process must change while a JVM starts."""

import contextlib
import locale
import os
import signal
import sys
import threading
from collections.abc import Iterator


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
def unicode_paths() -> Iterator[None]:
    """Under LC_ALL=C Python names files in UTF-8, but a JVM would start with ASCII alone."""
    before = os.environ.get("LC_ALL")
    differs = (
        sys.platform == "linux"
        and sys.getfilesystemencoding() == "utf-8"
        and locale.nl_langinfo(locale.CODESET) != "UTF-8"
    )
    if differs:
        os.environ["LC_ALL"] = "C.UTF-8"
    try:
        yield
    finally:
        if before is not None:
            os.environ["LC_ALL"] = before
        elif differs:
            del os.environ["LC_ALL"]
