"""How an exchange fails."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from dflow._errors import FormatError, SetupError

# What Python, NumPy and the layers raise for a description that does not hold together.
_MALFORMED = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError)


class UnsupportedError(FormatError):
    """A model has a layer or an option that an import or export could not carry over exactly.

    >>> issubclass(d.UnsupportedError, d.FormatError)
    True
    """


@contextmanager
def within(place: str) -> Iterator[None]:
    """Puts a place, such as a layer's name, before the reason for any refusal."""
    try:
        yield
    except UnsupportedError as error:
        raise UnsupportedError(f"{place}: {error}") from None
    except (*_MALFORMED, MemoryError) as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise UnsupportedError(f"{place}: dflow cannot follow it ({reason}).") from error


def only(option: str, value: object, *supported: object) -> None:
    """Refuses an option that has any other value."""
    if value not in supported:
        raise UnsupportedError(f"dflow has no {option}={value!r}, only {supported[0]!r}.")


def optional(module: str, extra: str) -> Any:
    """A module that one of the package's extras installs."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise SetupError(
            f"This needs {module}, which could not be imported ({error}). "
            f"Run `pip install {module}`, or install dflow with the extra [{extra}]."
        ) from None
