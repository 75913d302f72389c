"""Vocabularies of words, of their features and of their characters."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np

from dflow._base import checks
from dflow._base.errors import OptionError, ShapeError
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
    texts: Iterable[Any] | None = None,
    *,
    size: int | None = None,
    min_count: int = 1,
    vocabulary: Iterable[str] | None = None,
    name: str | None = None,
) -> Layer:
    """An id for a feature of each string of an input: `[...]` strings to `[...]` ids.

    It sees the string itself, even one that is not in the input's vocabulary.

    kind: "lower"; "prefix" or "suffix", the first or last `size` (3) characters in lower case;
        "case", which is lower, upper, title, mixed or none; or "shape", such as Xx-d for Catch-22.
    texts, min_count: as for `vocabulary`. A feature that is rarer in these texts has id 0.
    vocabulary: in place of texts, the features themselves. The first has id 1.

    >>> texts = [["Walking", "home"], ["talking", "to", "some"]]
    >>> words = d.tokens(d.vocabulary(texts))
    >>> pipe(words, d.word_feature("suffix", texts, min_count=2)).width  # ing, ome and unknown
    3
    """
    kind = checks.choice("word_feature: kind", kind, CHOICES["feature"])
    size = 3 if size is None and kind in ("prefix", "suffix") else size
    options = KINDS["word_feature"].checked({"kind": kind, "size": size})
    feature = feature_of(**options)
    options["vocabulary"] = _known(
        "word_feature", lambda word: [feature(word)], texts, min_count, vocabulary
    )
    return _layer("word_feature", options, name)


@checks.public
def characters(
    texts: Iterable[Any] | None = None,
    *,
    size: int = 32,
    min_count: int = 1,
    vocabulary: Iterable[str] | None = None,
    name: str | None = None,
) -> Layer:
    """The characters of each string of an input, for `within`: `[...]` to `[..., size]` ids.

    It sees the string itself, even one that is not in the input's vocabulary.

    texts, min_count: as for `vocabulary`. A character that is rarer in these texts has id 0.
    size: the most characters to read. A longer word loses its middle.
    vocabulary: in place of texts, the characters themselves. The first has id 1.

    >>> texts = [["Walking", "home"], ["talking", "to", "some"]]
    >>> spelling = d.within(d.embedding(8), d.lstm(16, direction="both"), d.abbreviate())
    >>> pipe(d.tokens(d.vocabulary(texts)), d.characters(texts), spelling).width
    32
    """
    options = KINDS["characters"].checked({"size": size})
    options["vocabulary"] = _known("characters", list, texts, min_count, vocabulary)
    for each in options["vocabulary"]:
        if len(each) != 1:
            raise checks.refuse("characters: vocabulary", "single characters", each)
    return _layer("characters", options, name)


def _known(
    kind: str, features: Callable[[str], list[str]], texts: Any, min_count: int, vocabulary: Any
) -> tuple[str, ...]:
    """The vocabulary that is given, or else that of the features of the texts' words."""
    if (texts is None) == (vocabulary is None):
        raise OptionError(f"{kind} takes either texts to count, or vocabulary= as a list.")
    if vocabulary is not None:
        if min_count != 1:
            raise OptionError(f"{kind}: min_count goes with texts, not with vocabulary=.")
        return checks.distinct_strings(f"{kind}: vocabulary", vocabulary)
    counts = Counter[str]()
    for word, count in _count(kind, texts).items():
        for feature in features(word):
            counts[feature] += count
    return tuple(_commonest(kind, counts, min_count))


def _layer(kind: str, options: Mapping[str, Any], name: str | None) -> Layer:
    return Layer(describe_call(kind, options), partial(_apply, kind, options), name)


def _apply(kind: str, options: Mapping[str, Any], words: Blueprint, name: str | None) -> Blueprint:
    subject = title(kind, name)
    need_strings(subject, single(words, subject))
    return attach(kind, options, [words], name)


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
