"""The conditional random field."""

from collections.abc import Sequence
from functools import partial

from dflow._base import checks
from dflow._base.errors import ShapeError
from dflow._blueprint.blueprint import Blueprint, single
from dflow._blueprint.kinds import KINDS
from dflow._blueprint.layer import Layer, attach
from dflow._blueprint.node import labels_of, title


@checks.public
def crf(*, constraints: str | None = None, name: str | None = None) -> Layer:
    """A linear-chain conditional random field over a tagger's scores, `[batch, time, tags]`.

    It learns a score for each pair of neighbouring tags, `transitions[from, to]`, and for the tags
    that `start` and `end` a row. Train it with `loss="crf"`. Then `classify` gives each row's best
    path, and `predict` the logarithm of each tag's probability at each step.

    constraints: with "bio", a tag I-X may only follow B-X or I-X. `labels` must come before it.

    >>> tags = d.labels(["O", "B-PER", "I-PER"])
    >>> d.init(pipe(d.sequence(3), tags, d.crf(constraints="bio"))).params
    Params({'crf.transitions': [3, 3], 'crf.start': [3], 'crf.end': [3]})
    """
    if constraints is None:
        return Layer("crf()", partial(_apply, False), name)
    checks.choice("crf: constraints", constraints, ["bio"])
    return Layer("crf(constraints='bio')", partial(_apply, True), name)


def _apply(bio: bool, scores: Blueprint, name: str | None) -> Blueprint:
    subject = title("crf", name)
    node = single(scores, subject)
    KINDS["crf"].check(subject, {"forbidden": None}, [node.shape])
    forbidden = _forbidden_by_bio(subject, labels_of(node)) if bio else ()
    return attach("crf", {"forbidden": forbidden or None}, [scores], name)


def _forbidden_by_bio(subject: str, tags: Sequence[str] | None) -> tuple[int, ...]:
    """Positions in `[from, to]`, whose last row is the start."""
    if tags is None:
        raise ShapeError(
            f"{subject} needs the tags' names for its constraints. Put labels([...]) before it."
        )
    for tag in tags:
        if tag not in ("O", "B", "I") and tag[:2] not in ("B-", "I-"):
            raise ShapeError(
                f"{subject} expects BIO tags, such as 'O', 'B-PER' and 'I-PER', got {tag!r}. "
                "Convert the tags, or leave constraints out."
            )
        if tag[0] == "I" and "B" + tag[1:] not in tags:
            raise ShapeError(
                f"{subject} could never give {tag!r}, since the labels lack {'B' + tag[1:]!r}. "
                "Start each entity with a B tag, or leave constraints out."
            )
    return tuple(
        row * len(tags) + column
        for row, before in enumerate([*tags, "O"])
        for column, tag in enumerate(tags)
        if tag[0] == "I" and (before == "O" or before[1:] != tag[1:])
    )
