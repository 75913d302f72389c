"""LSTM, GRU and plain recurrent stacks."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from dflow._base import checks
from dflow._base.errors import OptionError, ShapeError
from dflow._blueprint.blueprint import Blueprint, node_of, single
from dflow._blueprint.kinds import KINDS
from dflow._blueprint.layer import Layer, attach
from dflow._blueprint.outlines import RECURRENT
from dflow._blueprint.table import describe_call


@dataclass(frozen=True, repr=False)
class FinalState:
    """A recurrent layer's last state, for another's `initial=`."""

    _source: Blueprint

    def __repr__(self) -> str:
        return f"final_state({node_of(self._source).kind})"


Initial = FinalState | Blueprint | Mapping[str, Blueprint]


@checks.public
def final_state(encoder: Blueprint) -> FinalState:
    """The last state of a blueprint that ends in a recurrent layer, to start another from.

    Each entry is `[layers * directions, batch, width]`, and must be so in the other layer too.

    >>> encoder = pipe(d.sequence(3, name="past"), d.gru(8))
    >>> decoder = pipe(d.sequence(2, name="future"), d.gru(8, initial=d.final_state(encoder)))
    >>> x = {"past": np.ones((4, 20, 3)), "future": np.ones((4, 5, 2))}
    >>> d.predict(d.init(decoder), x).shape
    (4, 5, 8)
    """
    node = single(encoder, "final_state")
    if node.kind not in RECURRENT:
        raise ShapeError(
            f"final_state expects a blueprint that ends in a recurrent layer, got {node.kind}. "
            "Pass the blueprint as it is right after lstm, gru, rnn or scan. After another layer, "
            "such as min_gru, give initial= its abbreviate() instead."
        )
    return FinalState(encoder)


@checks.public
def lstm(
    width: int,
    *,
    projection: int | None = None,
    peephole: bool = False,
    layers: int = 1,
    dropout: float = 0.0,
    direction: str = "forward",
    initial: Initial | None = None,
    name: str | None = None,
) -> Layer:
    """Long short-term memory: `[batch, time, inputs]` to `[batch, time, width]`.

    projection: multiplies each output down to this width; the result is also the state `h`.
    peephole: lets the gates see the cell state.
    layers, dropout: a stack, with dropout between its layers.
    direction: "forward", "backward", "both" (side by side, so twice as wide) or "sum".
    initial: `final_state(encoder)`, to start from another layer's last state; a vector, for `h`; or
        a dict of vectors for "h" and "c". Every layer and direction starts from the same vector,
        unless that has the shape `[layers * directions, width]`.

    >>> pipe(d.sequence(12), d.lstm(64, layers=2, direction="both")).width
    128
    """
    cell = {"projection": projection, "peephole": peephole}
    return _stack("lstm", width, cell, layers, dropout, direction, initial, name)


@checks.public
def gru(
    width: int,
    *,
    reset: str = "after",
    layers: int = 1,
    dropout: float = 0.0,
    direction: str = "forward",
    initial: Initial | None = None,
    name: str | None = None,
) -> Layer:
    """Gated recurrent units: `[batch, time, inputs]` to `[batch, time, width]`.

    reset: the reset gate acts "after" the recurrent product, as in PyTorch and cuDNN, or "before"
    it, as in ND4J. The other options are those of `lstm`.

    >>> pipe(d.sequence(12), d.gru(32, direction="sum")).width
    32
    """
    cell = {"reset": reset}
    return _stack("gru", width, cell, layers, dropout, direction, initial, name)


@checks.public
def rnn(
    width: int,
    *,
    activation: str = "tanh",
    alpha: float = 0.0,
    layers: int = 1,
    dropout: float = 0.0,
    direction: str = "forward",
    initial: Initial | None = None,
    name: str | None = None,
) -> Layer:
    """A plain recurrent layer: `[batch, time, inputs]` to `[batch, time, width]`.

    activation: "tanh", "sigmoid", or "relu" with slope `alpha` below zero. The other options are
    those of `lstm`.

    >>> pipe(d.sequence(12), d.rnn(16, activation="relu", alpha=0.1)).width
    16
    """
    cell = {"activation": activation, "alpha": alpha}
    return _stack("rnn", width, cell, layers, dropout, direction, initial, name)


def _stack(
    kind: str,
    width: int,
    cell: dict[str, Any],
    layers: int,
    dropout: float,
    direction: str,
    initial: Initial | None,
    name: str | None,
) -> Layer:
    given = {"width": width, **cell, "layers": layers, "dropout": dropout, "direction": direction}
    options = KINDS[kind].checked(given)
    if options["dropout"] and options["layers"] == 1:
        warnings.warn(
            f"{kind}: dropout acts between the layers of a stack, so with layers=1 it does "
            f"nothing. Put the layer dropout({options['dropout']}) after it instead.",
            stacklevel=checks.caller_level(),
        )
    options["starts"], sources = read_initial(kind, initial, ["h", "c"][: 1 + (kind == "lstm")])
    apply = partial(_apply, kind, options, sources)
    return Layer(describe_call(kind, options), apply, name)


def _apply(
    kind: str,
    options: dict[str, Any],
    initial: list[Blueprint],
    blueprint: Blueprint,
    name: str | None,
) -> Blueprint:
    return attach(kind, options, [blueprint, *initial], name)


def read_initial(
    kind: str, initial: object, entries: Sequence[str]
) -> tuple[tuple[str, ...] | None, list[Blueprint]]:
    """The state entries that start from vectors, if any, and the blueprints to start from."""
    if initial is None:
        return None, []
    if isinstance(initial, FinalState):
        return None, [initial._source]
    if isinstance(initial, Blueprint):
        if len(entries) > 1 and "h" not in entries:
            raise OptionError(
                f"{kind}: initial is one vector, but the state has the entries {list(entries)}. "
                "Pass a dict by entry."
            )
        initial = {entries[0] if len(entries) == 1 else "h": initial}
    if not isinstance(initial, Mapping) or not initial:
        expected = "final_state(encoder), a vector blueprint, or a dict of those by state entry"
        raise checks.refuse(f"{kind}: initial", expected, initial)
    for key, each in initial.items():
        checks.choice(f"{kind}: each key of initial", key, entries)
        if (shape := single(each, f"{kind}: initial[{key!r}]").shape).sequence:
            raise OptionError(
                f"{kind} starts {key!r} from a vector, got the sequence {shape}. Put abbreviate() "
                "or pool() after it, or pass final_state(encoder)."
            )
    return tuple(sorted(initial)), [initial[key] for key in sorted(initial)]
