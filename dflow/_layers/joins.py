"""The functions that merge blueprints."""

from collections.abc import Sequence

from dflow._base import checks
from dflow._base.errors import OptionError
from dflow._blueprint.blueprint import Blueprint
from dflow._blueprint.layer import attach
from dflow._blueprint.node import title


@checks.public
def concat(*blueprints: Blueprint, name: str | None = None) -> Blueprint:
    """The blueprints side by side: `[..., a]` and `[..., b]` to `[..., a + b]`.

    In every join, sequences must have equal lengths, and a vector is repeated over time.

    >>> d.concat(d.sequence(3), d.vector(2, name="site")).width
    5
    """
    return _join("concat", blueprints, name)


@checks.public
def add(*blueprints: Blueprint, name: str | None = None) -> Blueprint:
    """The sum of blueprints, each `[..., width]`. A width of 1 is repeated to match.

    >>> x = d.sequence(3)
    >>> d.add(x, d.gru(3)(x)).width
    3
    """
    return _join("add", blueprints, name)


@checks.public
def subtract(left: Blueprint, right: Blueprint, *, name: str | None = None) -> Blueprint:
    """The difference of two blueprints, each `[..., width]`. A width of 1 is repeated to match.

    >>> x = d.sequence(3)
    >>> d.subtract(x, d.pool("last")(x)).width
    3
    """
    return _join("subtract", (left, right), name)


@checks.public
def multiply(*blueprints: Blueprint, name: str | None = None) -> Blueprint:
    """The elementwise product of blueprints, each `[..., width]`. A width of 1 is repeated.

    >>> x = d.sequence(3)
    >>> d.multiply(x, d.dense(1, activation="sigmoid")(x)).width
    3
    """
    return _join("multiply", blueprints, name)


@checks.public
def outputs(**blueprints: Blueprint) -> Blueprint:
    """A network with several results. It gives a dict with these keys, and nothing can follow it.

    Each result keeps its own shape, `[batch, time, width]` or `[batch, width]`.

    >>> body = pipe(d.sequence(3), d.gru(8))
    >>> net = d.outputs(tags=d.dense(5)(body), topic=pipe(body, d.abbreviate(), d.dense(2)))
    >>> {name: y.shape for name, y in d.predict(d.init(net), np.ones((4, 9, 3))).items()}
    {'tags': (4, 9, 5), 'topic': (4, 2)}
    """
    if not blueprints:
        raise OptionError("outputs needs at least one blueprint, by keyword.")
    names = tuple(checks.name("outputs: each key", key) for key in blueprints)
    return attach("outputs", {"names": names}, list(blueprints.values()))


def _join(kind: str, blueprints: Sequence[Blueprint], name: str | None) -> Blueprint:
    if name is not None:
        name = checks.name(f"{kind}: name", name)
    if not blueprints or isinstance(blueprints[0], list | tuple):
        raise OptionError(
            f"{title(kind, name)} takes blueprints as separate arguments: {kind}(*blueprints)."
        )
    return attach(kind, {}, blueprints, name)
