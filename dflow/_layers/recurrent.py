"""LSTM, GRU and plain recurrent stacks."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from dflow._base import checks
from dflow._base.errors import OptionError, ShapeError
from dflow._blueprint.blueprint import Blueprint, single
from dflow._blueprint.layer import Layer, attach, need_numbers, need_sequence, title
from dflow._blueprint.node import Outline, Parameter, Shape
from dflow._blueprint.table import describe_call

GATES = {"lstm": 4, "gru": 3, "rnn": 1}
RECURRENT = (*GATES, "scan")
DIRECTIONS = {"forward": 1, "backward": 1, "both": 2, "sum": 2}
MAX_LAYERS = 1000


@dataclass(frozen=True, repr=False)
class FinalState:
    """A recurrent layer's last state, for another's `initial=`."""

    _source: Blueprint

    def __repr__(self) -> str:
        return f"final_state({self._source._node.kind})"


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
            "Pass the blueprint as it is right after the recurrent layer."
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
    initial: FinalState | None = None,
    name: str | None = None,
) -> Layer:
    """Long short-term memory: `[batch, time, inputs]` to `[batch, time, width]`.

    projection: multiplies each output down to this width; the result is also the state `h`.
    peephole: lets the gates see the cell state.
    layers, dropout: a stack, with dropout between its layers.
    direction: "forward", "backward", "both" (side by side, so twice as wide) or "sum".
    initial: `final_state(encoder)`, to start from another layer's last state.

    >>> pipe(d.sequence(12), d.lstm(64, layers=2, direction="both")).width
    128
    """
    if projection is not None:
        projection = checks.count("lstm: projection", projection)
    cell = {"projection": projection, "peephole": checks.flag("lstm: peephole", peephole)}
    return _stack("lstm", width, cell, layers, dropout, direction, initial, name)


@checks.public
def gru(
    width: int,
    *,
    reset: str = "after",
    layers: int = 1,
    dropout: float = 0.0,
    direction: str = "forward",
    initial: FinalState | None = None,
    name: str | None = None,
) -> Layer:
    """Gated recurrent units: `[batch, time, inputs]` to `[batch, time, width]`.

    reset: the reset gate acts "after" the recurrent product, as in PyTorch and cuDNN, or "before"
    it, as in ND4J. The other options are those of `lstm`.

    >>> pipe(d.sequence(12), d.gru(32, direction="sum")).width
    32
    """
    cell = {"reset": checks.choice("gru: reset", reset, ("after", "before"))}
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
    initial: FinalState | None = None,
    name: str | None = None,
) -> Layer:
    """A plain recurrent layer: `[batch, time, inputs]` to `[batch, time, width]`.

    activation: "tanh", "sigmoid", or "relu" with slope `alpha` below zero. The other options are
    those of `lstm`.

    >>> pipe(d.sequence(12), d.rnn(16, activation="relu", alpha=0.1)).width
    16
    """
    cell = {
        "activation": checks.choice("rnn: activation", activation, ("tanh", "relu", "sigmoid")),
        "alpha": checks.number("rnn: alpha", alpha, least=0),
    }
    if alpha and activation != "relu":
        raise OptionError(f"rnn: alpha is the slope of 'relu', but activation is {activation!r}.")
    return _stack("rnn", width, cell, layers, dropout, direction, initial, name)


def _stack(
    kind: str,
    width: int,
    cell: dict[str, Any],
    layers: int,
    dropout: float,
    direction: str,
    initial: FinalState | None,
    name: str | None,
) -> Layer:
    options = {
        "width": checks.count(f"{kind}: width", width),
        **cell,
        "layers": checks.count(f"{kind}: layers", layers, most=MAX_LAYERS),
        "dropout": checks.fraction(f"{kind}: dropout", dropout),
        "direction": checks.choice(f"{kind}: direction", direction, DIRECTIONS),
    }
    check_initial(kind, initial)
    return Layer(describe_call(kind, options), partial(_apply, kind, options, initial), name)


def _apply(
    kind: str,
    options: dict[str, Any],
    initial: FinalState | None,
    blueprint: Blueprint,
    name: str | None,
) -> Blueprint:
    subject = title(kind, name)
    shape = single(blueprint, subject).shape
    need_numbers(subject, shape)
    need_sequence(subject, shape)
    outline = _outline(kind, shape.width, options, initial is not None)
    encoder = [started(subject, outline, initial._source)] if initial else []
    return attach(kind, options, [blueprint, *encoder], outline, name)


def _outline(kind: str, input_width: int, options: dict[str, Any], initial: bool) -> Outline:
    width, direction = options["width"], options["direction"]
    hidden = options.get("projection") or width
    output_width = hidden * (2 if direction == "both" else 1)
    rows = GATES[kind] * width
    parameters = {}
    for layer in range(options["layers"]):
        shapes = {
            "weight_ih": (rows, output_width if layer else input_width),
            "weight_hh": (rows, hidden),
            "bias_ih": (rows,),
            "bias_hh": (rows,),
            **({"weight_hr": (hidden, width)} if options.get("projection") else {}),
            **({"weight_peephole": (3, width)} if options.get("peephole") else {}),
        }
        for side in ("", "_reverse")[: DIRECTIONS[direction]]:
            for part, shape in shapes.items():
                parameters[f"{part}_l{layer}{side}"] = Parameter(shape, fan=width)
    depth = options["layers"] * DIRECTIONS[direction]
    state = {"h": (depth, hidden), **({"c": (depth, width)} if kind == "lstm" else {})}
    needs_whole = reason_for_whole(direction, initial)
    return Outline(Shape(True, output_width), parameters, state, needs_whole=needs_whole)


def check_initial(kind: str, initial: object) -> None:
    if initial is not None:
        checks.instance(f"{kind}: initial", initial, FinalState, "Write final_state(encoder).")


def reason_for_whole(direction: str, initial: bool) -> str | None:
    if direction != "forward":
        return "runs backward in time"
    return "starts from another layer's last state" if initial else None


def started(subject: str, outline: Outline, source: Blueprint) -> Blueprint:
    """The encoder, if each entry of its state has a place in the outline's."""

    def describe(each: Outline) -> str:
        entries = each.state.items()
        return " and ".join(f"{key} [{depth}, batch, {width}]" for key, (depth, width) in entries)

    encoder = source._node
    if encoder.kind not in RECURRENT or not encoder.outline.state.items() <= outline.state.items():
        raise ShapeError(
            f"{subject} expects an initial state {describe(outline)}, but the {encoder.kind} "
            f"leaves {describe(encoder.outline)}. "
            "Each of those needs an entry of its name and shape: match the widths, layers and "
            "directions, and use the same cell or declare the entries in scan's state=."
        )
    return source
