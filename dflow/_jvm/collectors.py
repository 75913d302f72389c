"""Keeps the garbage collectors of Python and Java apart."""

import contextlib
import gc
import time
from typing import Any


def uncouple_collectors(jpype: Any) -> None:
    """Stops JPype from answering each language's collections with a full one of the other's.

    Python's takes over 100 ms once PyTorch is imported, and dflow needs neither. JPype has no
    setting for it, so this clears the private reference by which it watches Java.
    """
    stop_watching_python()
    with contextlib.suppress(jpype.JException, TypeError):  # Another JPype may be built otherwise.
        queue = jpype.JClass("org.jpype.ref.JPypeReferenceQueue")
        field = queue.class_.getDeclaredField("sentinel")
        field.setAccessible(True)
        for _ in range(100):
            sentinel = field.get(queue.getInstance())
            if not sentinel.refersTo(None):  # Otherwise JPype is about to replace it.
                sentinel.clear()
                return
            time.sleep(0.005)


def stop_watching_python() -> None:
    gc.callbacks[:] = [each for each in gc.callbacks if getattr(each, "__module__", "") != "_jpype"]
