"""Checks of arguments. Each returns the value in its one canonical type."""

import difflib
import functools
import inspect
import math
import numbers
import reprlib
import sys
import unicodedata
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Set
from contextlib import contextmanager
from typing import Any, ParamSpec, TypeVar

import numpy as np

from dflow._base import memory
from dflow._base.errors import Error, OptionError

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

# The most values in one array: its bytes must fit in one Java buffer.
MAX_SIZE = 500_000_000

# Options of other frameworks, and what takes their place.
_HABITS = {
    "bidirectional": "Write direction='both'.",
    "learning_rate": "The rate is an optimizer's first argument: optimizer=adam(0.01).",
    "lr": "The rate is an optimizer's first argument: optimizer=adam(0.01).",
    "return_sequences": "Recurrent layers give every step; add abbreviate() for the last.",
    "state": "To start from a state, call run(x, state=state).",
    "verbose": "Write progress=True or progress=False.",
    "weight_decay": "Use adamw(rate, weight_decay=...).",
}


def public(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Turns Python's complaints, about a call's arguments or about memory, into dflow's errors."""

    @functools.wraps(function)
    def checked(*arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        try:
            return function(*arguments, **options)
        except TypeError as error:
            if isinstance(error, Error) or error.__traceback__.tb_next:  # type: ignore[union-attr]
                raise
            raise call_error(function, options, error) from None
        except MemoryError as error:
            raise memory.translated(error).with_traceback(error.__traceback__) from None

    return checked


@contextmanager
def located(place: str) -> Iterator[None]:
    """Says, in each of dflow's errors, where it arose."""
    try:
        yield
    except Error as error:
        raise type(error)(f"In {place}: {error}").with_traceback(error.__traceback__) from None


def caller_level() -> int:
    """The `stacklevel` that puts a warning on the nearest line outside dflow and toolz."""
    level, frame = 1, sys._getframe(1)  # noqa: SLF001 (Python documents it)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(("dflow.", "toolz.")):
        level, frame = level + 1, frame.f_back
    return level


def call_error(function: Callable[..., Any], given: Iterable[str], error: TypeError) -> Error:
    """The error for a call that does not fit the function's signature."""
    title = function.__qualname__.removesuffix(".__call__").removesuffix(".__init__")
    parameters = inspect.signature(function).parameters
    known = [name for name in parameters if name != "self"]
    open_ended = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    for name in given:
        if name not in known and not open_ended:
            advice = _HABITS.get(name) or hint(name, known)
            return OptionError(f"{title} has no option {name!r}. {advice}")
    reason = str(error).removeprefix(f"{function.__qualname__}() ")
    fix = f"It takes {', '.join(known) or 'nothing'}; options go by keyword."
    optional = all(each.default is not each.empty for each in parameters.values())
    if known and optional and all(each.kind is each.KEYWORD_ONLY for each in parameters.values()):
        fix += f" In a pipe, write {title}() with its parentheses."
    return OptionError(f"{title}: {reason}. {fix}")


def hint(name: object, known: Iterable[str]) -> str:
    """The closest known name, or else the first few of them."""
    choices = list(known)
    close = difflib.get_close_matches(str(name), choices, n=1)
    if close:
        return f"Did you mean {close[0]!r}?"
    shown = ", ".join(map(repr, choices[:24])) + (", ..." if len(choices) > 24 else "")
    return f"The choices are {shown}." if choices else "There are none."


def describe(value: object) -> str:
    """A short account of a value, for a message."""
    if value is None or isinstance(value, str | numbers.Number | type):
        return reprlib.repr(value)
    if isinstance(value, list | tuple) and "\n" not in (text := reprlib.repr(value)):
        return text
    return f"a value of type {type(value).__name__}"


def refuse(subject: str, expected: str, value: object, fix: str = "") -> OptionError:
    return OptionError(f"{subject} must be {expected}, got {describe(value)}. {fix}".strip())


def instance(subject: str, value: object, kind: type[Result], fix: str = "") -> Result:
    if not isinstance(value, kind):
        raise refuse(subject, f"of type {kind.__name__}", value, fix)
    return value


def count(subject: str, value: Any, least: int = 1, most: int = MAX_SIZE) -> int:
    whole = isinstance(value, numbers.Integral) and not isinstance(value, bool)
    if not whole or not least <= value <= most:
        piped = type(value).__name__ == "Blueprint"
        fix = "In a pipe, call the layer's function first, with this number." if piped else ""
        raise refuse(subject, f"a whole number from {least} to {most:,}", value, fix)
    return int(value)


def seed(value: object) -> int:
    return count("seed", value, least=0, most=2**63 - 1)


def number(subject: str, value: Any, least: float = -math.inf, below: float = math.inf) -> float:
    real = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not real or not abs(value) < 3e38 or not least <= value < below:
        bounds = [f"at least {least}"] * (least > -math.inf) + [f"below {below}"] * (
            below < math.inf
        )
        raise refuse(subject, ", ".join(["a finite number", *bounds]), value)
    return float(value)


def positive(subject: str, value: object) -> float:
    result = number(subject, value)
    if np.float32(result) <= 0:
        raise refuse(subject, "above 0", value)
    return result


def fraction(subject: str, value: object) -> float:
    result = number(subject, value, least=0, below=1)
    if np.float32(result) == 1:
        raise refuse(subject, "below 1 in float32", value)
    return result


def flag(subject: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise refuse(subject, "True or False", value)
    return bool(value)


def choice(subject: str, value: object, choices: Collection[str]) -> str:
    if not isinstance(value, str) or plain(value) not in choices:
        raise refuse(subject, f"one of {', '.join(map(repr, choices))}", value)
    return plain(value)


def plain(text: str) -> str:
    """The characters themselves, where str() would give a member of an enum its name."""
    return str.__str__(text)


def name(subject: str, value: object) -> str:
    if not isinstance(value, str) or not value or not value.isprintable():
        raise refuse(subject, "a printable string that is not empty", value)
    return plain(value)


def is_stored_name(text: str) -> bool:
    """Whether `name` takes it, here or in a later Python that knows more of Unicode."""
    known = (character for character in text if unicodedata.category(character) != "Cn")
    return bool(text) and (text.isprintable() or all(map(str.isprintable, known)))


def items(subject: str, values: object, of: str) -> tuple[Any, ...]:
    """The members of an ordered collection."""
    unordered = isinstance(values, Mapping | set | frozenset)
    if unordered or isinstance(values, str | bytes) or not np.iterable(values):
        fix = "Put them in order first, with sorted()." if isinstance(values, Set) else ""
        raise refuse(subject, f"a list of {of}", values, fix)
    return tuple(values)


def levels(subject: str, values: object) -> tuple[float, ...]:
    """Those of some quantiles."""
    given = items(f"{subject}: levels", values, "numbers")
    if not given:
        raise refuse(f"{subject}: levels", "a list of at least one number", values)
    each = f"{subject}: each level"
    return tuple(fraction(each, positive(each, level)) for level in given)


def names(subject: str, values: object) -> list[str]:
    """One name, or any collection of them."""
    if isinstance(values, str) or not np.iterable(values):
        values = [values]
    return [name(f"Each of {subject}", each) for each in values]


def distinct_strings(subject: str, values: object) -> tuple[str, ...]:
    strings = items(subject, values, "strings")
    if not strings:
        raise refuse(subject, "a list of at least one string", values)
    seen: set[str] = set()
    for string in strings:
        if not isinstance(string, str):
            raise refuse(subject, "strings only", string, "Convert them with str().")
        if string in seen:
            raise OptionError(f"{subject} has {string!r} twice. List each string once.")
        seen.add(string)
    return tuple(map(plain, strings))
