"""The features and characters of a word. Java's Vocabulary has the same rules."""

import unicodedata
from collections.abc import Callable, Mapping, Sequence
from itertools import repeat

import numpy as np
from numpy.typing import NDArray

# What stands for each category of Unicode in a shape. Accents leave no trace.
_SIGNS = {"Lu": "X", "Lt": "X", "Ll": "x", "Lo": "a", "Lm": "a", "Nd": "d", "Mn": "", "Mc": ""}


def feature_of(kind: str, size: int | None) -> Callable[[str], str]:
    return {
        "lower": _lower,
        "prefix": lambda word: _lower(word)[:size],
        "suffix": lambda word: _lower(word)[-(size or 0) :],
        "case": _case,
        "shape": _shape,
    }[kind]


def _lower(word: str) -> str:
    """Character by character, since str.lower may lengthen a word or look at its neighbours."""
    return word.lower() if word.isascii() else "".join(each.lower()[0] for each in word)


def _shape(word: str) -> str:
    shape = ""
    for character in word:
        sign = _SIGNS.get(unicodedata.category(character), character)
        if not shape.endswith(sign):
            shape += sign
    return shape


def _case(word: str) -> str:
    shape = _shape(word)
    upper, lower = shape.rfind("X"), shape.find("x")
    if upper < 0 or lower < 0:
        return "upper" if upper >= 0 else "lower" if lower >= 0 else "none"
    return "title" if upper < lower else "mixed"


def spell(words: Sequence[str], size: int, index: Mapping[str, int]) -> NDArray[np.int32]:
    """`[words, size]` ids of characters, padded with -1. A long word loses its middle."""
    head, tail = (size + 1) // 2, size // 2
    kept = [word if len(word) <= size else word[:head] + word[len(word) - tail :] for word in words]
    ids = np.full((len(kept), size), -1, np.int32)
    real = np.arange(size) < np.fromiter(map(len, kept), np.intp, len(kept))[:, None]
    ids[real] = np.fromiter(map(index.get, "".join(kept), repeat(0)), np.int32)
    return ids
