"""Layers made of other layers."""

from collections.abc import Callable, Sequence
from functools import partial

from dflow._base import checks
from dflow._base.errors import OptionError, ShapeError
from dflow._blueprint.blueprint import Blueprint, single
from dflow._blueprint.layer import SHARING, Layer, Sharing, title
from dflow._blueprint.node import Tie
from dflow._layers.joins import add

Step = Callable[[Blueprint], Blueprint]


@checks.public
def chain(*layers: Step, name: str | None = None) -> Layer:
    """The layers one after another, as one layer. `name` goes to the last of them.

    It takes the shape that the first takes, and gives the shape that the last gives.

    >>> head = d.chain(d.dense(32, activation="relu"), d.dense(2))
    >>> head(d.vector(8)).width
    2
    """
    return Layer(_describe("chain", layers), partial(_chain, layers), name)


def _chain(layers: Sequence[Step], blueprint: Blueprint, name: str | None) -> Blueprint:
    single(blueprint, "chain")
    for position, layer in enumerate(layers, 1):
        blueprint = _apply(layer, blueprint, name if position == len(layers) else None)
    return blueprint


@checks.public
def residual(*layers: Step, name: str | None = None) -> Layer:
    """The input plus what the layers make of it. `name` goes to the sum.

    The layers must keep the shape, `[..., width]`.

    >>> pipe(d.sequence(8), d.residual(d.layer_norm(), d.gru(8))).width
    8
    """
    return Layer(_describe("residual", layers), partial(_residual, layers), name)


def _residual(layers: Sequence[Step], blueprint: Blueprint, name: str | None) -> Blueprint:
    result = _chain(layers, blueprint, None)
    if result.width not in (1, blueprint.width) and blueprint.width != 1:
        raise ShapeError(
            f"{title('residual', name)} expects its layers to keep the width {blueprint.width}, "
            f"but they give {result.width}. End them with dense({blueprint.width})."
        )
    return add(blueprint, result, name=name)


@checks.public
def shared(layer: Step, *, name: str | None = None) -> Layer:
    """A layer whose applications all use the same parameters. Each keeps its own state.

    Every application takes the same width, `[..., inputs]`.

    The parameters go under the name of the first application.

    >>> encode = d.shared(d.gru(8), name="encoder")
    >>> pair = d.concat(encode(d.sequence(3, name="a")), encode(d.sequence(3, name="b")))
    >>> list(d.init(pair).params)[:2]
    ['encoder.weight_ih_l0', 'encoder.weight_hh_l0']
    """
    return Layer(_describe("shared", [layer]), partial(_shared, layer, {}), name)


def _shared(layer: Step, ties: dict[int, Tie], blueprint: Blueprint, name: str | None) -> Blueprint:
    token = SHARING.set((Sharing(ties), *SHARING.get()))
    try:
        return _apply(layer, blueprint, name)
    finally:
        SHARING.reset(token)


def _apply(layer: Step, blueprint: Blueprint, name: str | None) -> Blueprint:
    if name is None:
        result = layer(blueprint)
        single(result, f"What follows {layer!r}")
        return result
    if not isinstance(layer, Layer) or layer._name:
        raise OptionError(f"The name {name!r} cannot go to {layer!r}. Name the layers inside.")
    return layer._apply(blueprint, name)


def _describe(kind: str, layers: Sequence[Step]) -> str:
    for layer in layers:
        if not callable(layer):
            raise checks.refuse(f"Each argument of {kind}", "a layer", layer)
    return f"{kind}({', '.join(map(repr, layers))})"
