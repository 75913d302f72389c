"""The small Lisp of kinds.json. Its functions mean what Clojure's do, and lists are tuples."""

import functools
import math
import operator
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

Names = Mapping[str, Any]


def broadcast(*shapes: tuple[int, ...]) -> tuple[int, ...] | None:
    """The shape that NumPy would give, or None if there is none."""
    rank = max(map(len, shapes))
    axes = zip(*((1,) * (rank - len(shape)) + shape for shape in shapes), strict=True)
    sizes = [set(axis) - {1} or {1} for axis in axes]
    return tuple(map(max, sizes)) if all(len(each) == 1 for each in sizes) else None


def holds(value: object) -> bool:
    return value is not None and value is not False


_GLOBALS: Names = {
    "false": False,
    "+": lambda *terms: sum(terms),
    "*": lambda *factors: math.prod(factors),
    "-": operator.sub,
    "quot": operator.floordiv,
    "rem": operator.mod,
    "max": lambda *values: max(values),
    "=": lambda first, *others: all(first == other for other in others),
    "<": operator.lt,
    "<=": operator.le,
    "not": lambda value: not holds(value),
    "list": lambda *items: items,
    "list?": lambda value: isinstance(value, tuple),
    "count": len,
    "last": lambda items: items[-1],
    "pop": lambda items: items[:-1],
    "conj": lambda items, item: (*items, item),
    "cons": lambda item, items: (item, *items),
    "nth": operator.getitem,
    "range": lambda count: tuple(range(count)),
    "sort": lambda items: tuple(sorted(items)),
    "select": lambda items, positions: tuple(items[at] for at in positions),
    "map": lambda function, items: tuple(map(function, items)),
    "apply": lambda function, items: function(*items),
    "broadcast": broadcast,
}


def evaluate(text: str, names: Names) -> Any:
    return _compiled(text)(names)


def fill(message: str, names: Names) -> str:
    """The message with each {expression} replaced by its value."""

    def show(match: re.Match[str]) -> str:
        value = evaluate(match[1], names)
        return str(list(value) if type(value) is tuple else value)

    return re.sub(r"\{(.*?)\}", show, message)


@functools.cache
def _compiled(text: str) -> Callable[[Names], Any]:
    tokens = iter(re.findall(r"[()]|[^\s()]+", text))
    return _form(next(tokens), tokens)


def _form(token: str, rest: Iterator[str]) -> Callable[[Names], Any]:
    if token.isdigit() or token.startswith(":"):
        literal = int(token) if token.isdigit() else token[1:]
        return lambda names: literal
    if token != "(":
        return lambda names: names[token] if token in names else _GLOBALS[token]
    head = next(rest)
    forms = [_form(each, rest) for each in iter(rest.__next__, ")")]
    if head == "if":
        return lambda names: forms[1 if holds(forms[0](names)) else 2](names)
    if head == "or":
        return lambda names: next(filter(holds, (form(names) for form in forms)), None)
    function = _form(head, rest)
    return lambda names: function(names)(*[form(names) for form in forms])
