"""Attention across time."""

from dflow._base import checks
from dflow._blueprint.blueprint import Blueprint
from dflow._blueprint.kinds import KINDS
from dflow._blueprint.layer import attach


@checks.public
def attention(
    query: Blueprint,
    keys: Blueprint,
    values: Blueprint,
    heads: int = 1,
    causal: bool = False,
    window: int | None = None,
    *,
    name: str | None = None,
) -> Blueprint:
    """Scaled dot-product attention within each row, over its real steps. It has no parameters.

    The result has the steps of the query, if that has any, and the width of the values. A row with
    no keys gives zeros.

    query: `[batch, time, width]`, or one vector for each row, `[batch, width]`.
    keys, values: sequences of equal lengths, `[batch, time', width]` and `[batch, time', width']`.
    heads: splits the columns of all three into so many equal groups, which attend separately.
    causal: each step of the query sees only the keys up to its own step.
    window: with `causal`, it sees only so many of those, the latest. Such a layer can stream.

    >>> x = d.sequence(8)
    >>> d.attention(d.dense(16)(x), d.dense(16)(x), x, heads=4, causal=True, window=50).width
    8
    """
    options = KINDS["attention"].checked({"heads": heads, "causal": causal, "window": window})
    name = None if name is None else checks.name("attention: name", name)
    return attach("attention", options, [query, keys, values], name)
