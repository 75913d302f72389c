"""The nodes that data enters by."""

from collections.abc import Iterable, Sequence

from dflow._base import checks
from dflow._blueprint import options
from dflow._blueprint.blueprint import Blueprint
from dflow._blueprint.kinds import KINDS
from dflow._blueprint.outlines import make_node


@checks.public
def sequence(width: int | Sequence[int], *, missing: bool = False, name: str = "x") -> Blueprint:
    """An input of `[batch, time, width]` numbers. With a shape for a width, each step has that.

    missing: admits NaN, for `np.isnan` and `np.where` to deal with.

    >>> d.sequence(12).width, d.sequence((20, 4)).shape
    (12, (20, 4))
    """
    return _numbers("sequence", width, missing, name)


@checks.public
def vector(width: int | Sequence[int], *, missing: bool = False, name: str = "x") -> Blueprint:
    """An input of `[batch, width]` numbers. The options are those of `sequence`.

    >>> d.vector(5, name="weather").width
    5
    """
    return _numbers("vector", width, missing, name)


@checks.public
def tokens(vocabulary: int | Iterable[str], *, name: str = "x") -> Blueprint:
    """An input of `[batch, time]` ids, for an embedding.

    The vocabulary is the number of ids, or a list of strings. With a list the input takes strings:
    the first has id 1, and any that is not listed has id 0.

    >>> d.tokens(["the", "cat"]).width
    3
    """
    return _input("tokens", name, vocabulary=vocabulary)


@checks.public
def category(vocabulary: int | Iterable[str], *, name: str = "x") -> Blueprint:
    """An input of one id or string for each row, `[batch]`. The vocabulary is as for `tokens`.

    >>> d.category(7, name="weekday").width
    7
    """
    return _input("category", name, vocabulary=vocabulary)


def _numbers(kind: str, shape: object, missing: bool, name: str) -> Blueprint:
    *leading, width = options.shape(f"{kind}: width", shape)
    return _input(kind, name, width=width, leading=leading, missing=missing)


def _input(kind: str, name: str, **given: object) -> Blueprint:
    checked = KINDS[kind].checked(given)
    return Blueprint(make_node(kind, checked, [], checks.name(f"{kind}: name", name)))
