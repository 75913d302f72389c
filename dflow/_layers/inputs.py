"""The nodes that data enters by."""

import numbers
from collections.abc import Iterable

from dflow._base import checks
from dflow._blueprint.blueprint import Blueprint
from dflow._blueprint.node import Node, Outline, Shape


@checks.public
def sequence(width: int, *, name: str = "x") -> Blueprint:
    """An input of `[batch, time, width]` numbers.

    >>> d.sequence(12).width
    12
    """
    return _numbers("sequence", width, name)


@checks.public
def vector(width: int, *, name: str = "x") -> Blueprint:
    """An input of `[batch, width]` numbers.

    >>> d.vector(5, name="weather").width
    5
    """
    return _numbers("vector", width, name)


@checks.public
def tokens(vocabulary: int | Iterable[str], *, name: str = "x") -> Blueprint:
    """An input of `[batch, time]` ids, for an embedding.

    The vocabulary is the number of ids, or a list of strings. With a list the input takes strings:
    the first has id 1, and any that is not listed has id 0.

    >>> d.tokens(["the", "cat"]).width
    3
    """
    return _ids("tokens", vocabulary, name)


@checks.public
def category(vocabulary: int | Iterable[str], *, name: str = "x") -> Blueprint:
    """An input of one id or string for each row, `[batch]`. The vocabulary is as for `tokens`.

    >>> d.category(7, name="weekday").width
    7
    """
    return _ids("category", vocabulary, name)


def _numbers(kind: str, width: int, name: str) -> Blueprint:
    width = checks.count(f"{kind}: width", width)
    return _input(kind, {"width": width}, Shape(kind == "sequence", width), name)


def _ids(kind: str, vocabulary: object, name: str) -> Blueprint:
    subject = f"{kind}: vocabulary"
    if isinstance(vocabulary, numbers.Number):
        vocabulary = count = checks.count(subject, vocabulary)
    else:
        vocabulary = checks.distinct_strings(subject, vocabulary)
        count = len(vocabulary) + 1
    return _input(kind, {"vocabulary": vocabulary}, Shape(kind == "tokens", count, ids=True), name)


def _input(kind: str, options: dict[str, object], shape: Shape, name: str) -> Blueprint:
    return Blueprint(Node(kind, options, (), Outline(shape), checks.name(f"{kind}: name", name)))
