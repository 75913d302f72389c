"""How an exchange fails."""

from collections.abc import Iterator
from contextlib import contextmanager

from dflow._base.errors import UnsupportedError

# What Python, NumPy and the layers raise for a description that does not hold together.
_MALFORMED = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError)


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
        others = " or ".join(map(repr, supported))
        raise UnsupportedError(f"dflow has no {option}={value!r}, only {others}.")
