"""Vocabularies of words, and of their features."""

from collections import Counter
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np

from dflow._base import checks
from dflow._base.errors import OptionError, ShapeError
from dflow._blueprint.blueprint import Blueprint, single
from dflow._blueprint.layer import Layer, attach, title
from dflow._blueprint.node import Outline, Shape
from dflow._blueprint.table import describe_call
from dflow._data.words import FEATURES, feature_of


@checks.public
def vocabulary(texts: Iterable[Any], *, min_count: int = 1, limit: int | None = None) -> list[str]:
    """The strings in training data, commonest first, for `tokens`, `category` or `labels`.

    texts: `[rows]` strings, or `[rows]` lists of strings. It is read once.
    min_count: rarer strings are left out, so that they share the id of unknown ones.
    limit: the most strings to keep.

    >>> d.vocabulary([["the", "cat"], ["the", "dog", "and", "cat"]], min_count=2)
    ['cat', 'the']
    """
    limit = None if limit is None else checks.count("vocabulary: limit", limit)
    return _commonest("vocabulary", _count("vocabulary", texts), min_count)[:limit]


@checks.public
def word_feature(
    kind: str,
    texts: Iterable[Any],
    *,
    size: int | None = None,
    min_count: int = 1,
    name: str | None = None,
) -> Layer:
    """An id for a feature of each string of an input: `[...]` strings to `[...]` ids.

    It sees the string itself, even one that is not in the input's vocabulary.

    kind: "lower"; "prefix" or "suffix", the first or last `size` (3) characters in lower case;
        "case", which is lower, upper, title, mixed or none; or "shape", such as Xx-d for Catch-22.
    texts, min_count: as for `vocabulary`. A feature that is rarer in these texts has id 0.

    >>> texts = [["Walking", "home"], ["talking", "to", "some"]]
    >>> words = d.tokens(d.vocabulary(texts))
    >>> pipe(words, d.word_feature("suffix", texts, min_count=2)).width  # ing, ome and unknown
    3
    """
    kind = checks.choice("word_feature: kind", kind, FEATURES)
    size = _size(kind, size)
    feature, counts = feature_of(kind, size), Counter[str]()
    for word, count in _count("word_feature", texts).items():
        counts[feature(word)] += count
    return restore(kind, size, _commonest("word_feature", counts, min_count), name)


def restore(kind: str, size: int | None, vocabulary: object, name: str | None = None) -> Layer:
    """The word feature whose JSON has these options."""
    features = checks.distinct_strings("word_feature: vocabulary", vocabulary)
    options: dict[str, Any] = {"kind": kind, "size": _size(kind, size), "vocabulary": features}
    return Layer(describe_call("word_feature", options), partial(_apply, options), name)


def _size(kind: str, size: int | None) -> int | None:
    if checks.choice("word_feature: kind", kind, FEATURES) in ("prefix", "suffix"):
        return 3 if size is None else checks.count("word_feature: size", size)
    if size is not None:
        raise OptionError(f"word_feature: size belongs to 'prefix' and 'suffix', not to {kind!r}.")
    return None


def _apply(options: Mapping[str, Any], blueprint: Blueprint, name: str | None) -> Blueprint:
    subject = title("word_feature", name)
    node = single(blueprint, subject)
    if node.inputs or not isinstance(node.options.get("vocabulary"), tuple):
        raise ShapeError(
            f"{subject} expects an input of strings, got {node.shape} from {node.kind}. "
            "Apply it directly to tokens(vocabulary(texts)), or to such a category."
        )
    shape = Shape(node.shape.sequence, len(options["vocabulary"]) + 1, ids=True)
    return attach("word_feature", options, [blueprint], Outline(shape), name)


def _count(subject: str, texts: Any) -> Counter[str]:
    if (
        isinstance(texts, str | bytes | Mapping)
        or not np.iterable(texts)
        or hasattr(texts, "columns")
    ):
        fix = "Split a text with text.split() or list(text); of a table, pass one column."
        raise checks.refuse(f"{subject}: texts", "strings, or lists of strings", texts, fix)
    counts = Counter[str]()
    for row, text in enumerate(texts):
        for word in [text] if isinstance(text, str) or not np.iterable(text) else text:
            if not isinstance(word, str):
                raise ShapeError(
                    f"{subject} expects strings, got {checks.describe(word)} in row {row}. "
                    "Fill missing values, and convert others with str()."
                )
            counts[checks.plain(word)] += 1
    return counts


def _commonest(subject: str, counts: Counter[str], min_count: int) -> list[str]:
    """Ties go by the alphabet, so that the order of the rows does not matter."""
    least = checks.count(f"{subject}: min_count", min_count)
    kept = sorted((-count, word) for word, count in counts.items() if count >= least)
    if not kept:
        fix = "Lower min_count." if counts else "They are empty, or a generator that was used up."
        raise ShapeError(f"{subject} finds no string {least} or more times in its texts. {fix}")
    return [word for _, word in kept]
