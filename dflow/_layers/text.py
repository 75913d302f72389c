"""Vocabularies of words, and of their features."""

from collections import Counter
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np

from dflow._base import checks
from dflow._base.errors import ShapeError
from dflow._blueprint.blueprint import Blueprint, single
from dflow._blueprint.kinds import CHOICES, KINDS
from dflow._blueprint.layer import Layer, attach
from dflow._blueprint.node import title
from dflow._blueprint.outlines import need_strings
from dflow._blueprint.table import describe_call
from dflow._data.words import feature_of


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
    kind = checks.choice("word_feature: kind", kind, CHOICES["feature"])
    size = 3 if size is None and kind in ("prefix", "suffix") else size
    options = KINDS["word_feature"].checked({"kind": kind, "size": size})
    feature, counts = feature_of(**options), Counter[str]()
    for word, count in _count("word_feature", texts).items():
        counts[feature(word)] += count
    options["vocabulary"] = tuple(_commonest("word_feature", counts, min_count))
    return Layer(describe_call("word_feature", options), partial(_apply, options), name)


def _apply(options: Mapping[str, Any], blueprint: Blueprint, name: str | None) -> Blueprint:
    subject = title("word_feature", name)
    need_strings(subject, single(blueprint, subject))
    return attach("word_feature", options, [blueprint], name)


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
