"""Metrics for spans of tags, such as named entities."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dflow._base import checks
from dflow._base.errors import ShapeError
from dflow._data.metrics.classes import FROM_SCORES, averaged, numbered
from dflow._data.metrics.pairs import read_pairs

Positions = NDArray[np.intp]


@checks.public
def entity_scores(
    predicted: Any, actual: Any, lengths: Any = None, *, average: str | None = "micro"
) -> Any:
    """The `precision`, `recall` and `f1` of whole entities, by the rules of conlleval and seqeval.

    An entity is right only if its type and both its ends are. An I tag that continues no entity
    starts one.

    predicted, actual, lengths: as for `accuracy`: `[batch, time]` tags, or a list of rows. The tags
        are "O", and "B-", "I-", "E-" or "S-" before a type.
    average: as for `precision_recall_f1`, over the types.

    >>> d.entity_scores([["B-PER", "O", "B-LOC"]], [["B-PER", "I-PER", "B-LOC"]])
    Scores(precision=0.5, recall=0.5, f1=0.5)
    """
    subject = "entity_scores"
    pairs = read_pairs(subject, predicted, actual, lengths, fix=FROM_SCORES)
    if isinstance(next(iter(actual)), str):
        raise ShapeError(f"{subject} expects a row of tags for each sentence. Pass [tags] for one.")
    tags, said, true = numbered(subject, pairs, lengths is None and hasattr(predicted, "ndim"))
    scheme = Scheme(subject, tags)
    places = pairs.places + pairs.rows * (pairs.places.max() + 2)  # Rows are never neighbours.
    return averaged(subject, scheme.types, scheme.count(said, true, places), average)


class Scheme:
    """What some tags say about entities."""

    def __init__(self, subject: str, tags: Sequence[Any]) -> None:
        for tag in tags:
            marked = isinstance(tag, str) and tag[:2] in (
                "B",
                "I",
                "E",
                "S",
                "B-",
                "I-",
                "E-",
                "S-",
            )
            if not marked and tag != "O":
                raise ShapeError(
                    f"{subject} expects tags such as 'O', 'B-PER' and 'I-PER', got {tag!r}. For "
                    "other classes, use precision_recall_f1."
                )
        self.types = sorted({tag[2:] for tag in tags if tag != "O"})
        self._type = np.array([-1 if tag == "O" else self.types.index(tag[2:]) for tag in tags])
        self._opens = np.array([tag[0] in "BI" for tag in tags])
        self._joins = np.array([tag[0] in "IE" for tag in tags])

    def count(self, said: Positions, true: Positions, places: Positions) -> NDArray[Any]:
        """`[3, types]`: the entities that are right, those claimed and the actual ones.

        Steps are neighbours where `places` rises by 1.
        """
        claimed, present = (self._entities(tags, places) for tags in (said, true))
        groups = claimed & present, claimed, present
        kinds = (np.array([kind for kind, _, _ in group], np.intp) for group in groups)
        return np.array([np.bincount(each, minlength=len(self.types)) for each in kinds])

    def _entities(self, tags: Positions, places: Positions) -> set[tuple[int, int, int]]:
        """The type of each, and its first and last position."""
        kind = self._type[tags]
        goes_on = self._opens[tags[:-1]] & self._joins[tags[1:]] & (kind[:-1] == kind[1:])
        goes_on &= np.diff(places) == 1
        first = np.flatnonzero((kind >= 0) & ~np.append(False, goes_on))
        last = np.flatnonzero((kind >= 0) & ~np.append(goes_on, False))
        return set(zip(kind[first].tolist(), first.tolist(), last.tolist(), strict=True))
