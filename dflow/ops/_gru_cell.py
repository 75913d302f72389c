"""ND4J's gruCell, on arrays and on blueprints."""

from typing import Any, NamedTuple

from dflow._base import checks
from dflow._base.errors import OptionError
from dflow._blueprint.blueprint import Blueprint, single
from dflow._blueprint.kinds import need_numbers
from dflow._layers.joins import add, concat, multiply, subtract
from dflow._layers.stepwise import columns, dense
from dflow._running.scope import Scope
from dflow.ops._calling import Array, Operands, borrowed
from dflow.ops._gru_weights import DEFAULT_NAME, GRUWeights, layer_names


class GRUOutputs(NamedTuple):
    """The reset gate, the update gate, the candidate and the new state."""

    r: Any
    u: Any
    c: Any
    h: Any


class GRUGradients(NamedTuple):
    """The gradients of the cell's inputs, each shaped like its input."""

    x: Array
    h_last: Array
    weights: GRUWeights


@checks.public
def gru_cell(
    x: Any,
    h_last: Any,
    weights: GRUWeights | None = None,
    *,
    name: str | None = None,
    scope: Scope | None = None,
) -> GRUOutputs:
    """One step of a GRU: `(r, u, c, h)`, each `[batch, H]`, from `[batch, I]` and `[batch, H]`.

        r, u = sigmoid([x, h_last] @ ru_weight + ru_bias)
        c = tanh([x, r * h_last] @ c_weight + c_bias)
        h = u * h_last + (1 - u) * c

    >>> x, h_last = np.ones((7, 3), np.float32), np.ones((7, 2), np.float32)
    >>> shapes = (5, 4), (5, 2), 4, 2
    >>> weights = d.ops.GRUWeights(*(np.ones(shape, np.float32) for shape in shapes))
    >>> d.ops.gru_cell(x, h_last, weights).h.shape
    (7, 2)

    Given two blueprints, it gives four. The weights are then parameters of the model, under `name`
    ("gru_cell"): see `GRUWeights.to_params`.

    >>> d.ops.gru_cell(d.vector(3), d.vector(2, name="h")).h.width
    2
    """
    if isinstance(x, Blueprint) or isinstance(h_last, Blueprint):
        if weights is not None or scope is not None:
            raise OptionError(
                "gru_cell takes no weights or scope with blueprints, which hold no numbers. Give "
                "the weights to the model: Model(net, {**init(net).params, **weights.to_params()})."
            )
        return _compose(x, h_last, DEFAULT_NAME if name is None else name)
    if name is not None:
        raise OptionError("gru_cell takes a name only with blueprints, got arrays. Leave it out.")
    operands = Operands("gru_cell", _inputs(x, h_last, weights))
    with borrowed(scope) as opened:
        return GRUOutputs(*operands.run(operands.prepare("gruCell", opened._handle)))


@checks.public
def gru_cell_backprop(
    x: Any,
    h_last: Any,
    weights: GRUWeights,
    d_r: Any = None,
    d_u: Any = None,
    d_c: Any = None,
    d_h: Any = None,
    *,
    scope: Scope | None = None,
) -> GRUGradients:
    """The gradients `(x, h_last, weights)` of `gru_cell`'s inputs, from those of its outputs.

    Each of `d_r`, `d_u`, `d_c` and `d_h` is `[batch, H]`: what reaches that output from outside the
    cell. None means zeros. Each result is shaped like its input.

    >>> x, h_last = np.ones((7, 3), np.float32), np.ones((7, 2), np.float32)
    >>> shapes = (5, 4), (5, 2), 4, 2
    >>> weights = d.ops.GRUWeights(*(np.ones(shape, np.float32) for shape in shapes))
    >>> d.ops.gru_cell_backprop(x, h_last, weights, d_h=h_last).weights.c_weight.shape
    (5, 2)
    """
    gradients = {"d_r": d_r, "d_u": d_u, "d_c": d_c, "d_h": d_h}
    operands = Operands("gru_cell_backprop", _inputs(x, h_last, weights) | gradients)
    with borrowed(scope) as opened:
        d_x, d_h_last, *rest = operands.run(operands.prepare("gruCellBackprop", opened._handle))
    return GRUGradients(d_x, d_h_last, GRUWeights(*rest))


def _inputs(x: Any, h_last: Any, weights: object) -> dict[str, Any]:
    fix = "Make one with GRUWeights(ru_weight, c_weight, ru_bias, c_bias)."
    named = checks.instance("weights", weights, GRUWeights, fix)._asdict()
    return {"x": x, "h_last": h_last, **named}


def _compose(x: Blueprint, h_last: Blueprint, name: str) -> GRUOutputs:
    for subject, blueprint in (("gru_cell: x", x), ("gru_cell: h_last", h_last)):
        need_numbers(subject, single(blueprint, subject).shape)
    width, (gates_name, candidate_name) = h_last.width, layer_names(name)
    gates = dense(2 * width, activation="sigmoid", name=gates_name)(concat(x, h_last))
    r, u = columns(0, width)(gates), columns(width, 2 * width)(gates)
    c = dense(width, activation="tanh", name=candidate_name)(concat(x, multiply(r, h_last)))
    return GRUOutputs(r, u, c, add(c, multiply(u, subtract(h_last, c))))
