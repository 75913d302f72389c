"""Reads a source of batches, for training and for prediction."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

from dflow._base import checks
from dflow._base.errors import ShapeError

Result = TypeVar("Result")


class Given(NamedTuple):
    """A whole data set, or one batch of a source."""

    x: Any
    y: Any = None
    lengths: Any = None
    sample_weights: Any = None


def is_batch(item: object, least: int = 2) -> bool:
    """Whether the item has the parts of a batch, and at least so many."""
    return isinstance(item, tuple | list) and least <= len(item) <= len(Given._fields)


def each_batch(
    items: Iterator[Any],
    read: Callable[[Given], Result],
    expects: str,
    least: int = 2,
    *,
    batched: bool = False,
) -> Iterator[Result]:
    """What `read` makes of each batch.

    expects: opens the message for an item that is no batch.
    batched: whether the items are known to be batches, and cannot be examples taken for them.
    """
    for position, batch in enumerate(items):
        if not is_batch(batch, least):
            raise ShapeError(
                f"{expects} batches (x, y) or (x, y, lengths), but item {position} is "
                f"{checks.describe(batch)}. Pass arrays, windows, or batches(examples, size)."
            )
        doubt = not position and not batched
        advice = " (which must give batches, as batches(examples, size) does)" if doubt else ""
        with checks.located(f"batch {position} of the source{advice}"):
            result = read(Given(*batch))
        yield result
