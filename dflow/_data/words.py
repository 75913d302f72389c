"""The features of a word. Java's Vocabulary has the same rules."""

import unicodedata
from collections.abc import Callable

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
    return "".join(character.lower()[0] for character in word)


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
