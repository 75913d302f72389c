"""Layers made of other layers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

from dflow._base import checks
from dflow._base.errors import OptionError, ShapeError
from dflow._blueprint.blueprint import Blueprint, single
from dflow._blueprint.layer import (
    BLOCK,
    SHARING,
    Layer,
    Sharing,
    Step,
    apply,
    attach,
    describe_step,
)
from dflow._blueprint.node import Block, Tie, title
from dflow._layers.joins import add, concat, multiply, subtract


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
        blueprint = apply(layer, blueprint, name if position == len(layers) else None)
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
def branch(
    *layers: Step, join: Callable[..., Blueprint] = concat, name: str | None = None
) -> Layer:
    """Applies each layer to the same input, and joins the results. `name` goes to the join.

    By default they go side by side: `[..., a]` and `[..., b]` give `[..., a + b]`.

    join: takes the results as separate arguments, as `add`, `multiply` and `np.maximum` do.

    >>> pipe(d.sequence(3), d.gru(8), d.branch(d.pool("mean"), d.pool("max"))).width
    16
    """
    if not layers:
        raise OptionError("branch needs at least one layer.")
    if not callable(join):
        raise checks.refuse("branch: join", "a function of blueprints, such as add", join)
    return Layer(_describe("branch", layers), partial(_branch, layers, join), name)


def _branch(
    layers: Sequence[Step], join: Callable[..., Blueprint], blueprint: Blueprint, name: str | None
) -> Blueprint:
    single(blueprint, "branch")
    results = [apply(layer, blueprint) for layer in layers]
    if join in (concat, add, subtract, multiply):
        return join(*results, name=name)
    joined = checks.instance("What branch's join gives", join(*results), Blueprint)
    return joined if name is None else attach("block", {}, [joined], name)


@checks.public
def block(function: Step, *, name: str | None = None) -> Layer:
    """A layer made from a function of a blueprint, which may give `[..., width]` of any size.

    It prints as one row, and its parameters go under its name: by default, the function's.

    >>> def scale(x):
    ...     return x * d.parameter(x.width, value=1.0, name="gain")
    >>> list(d.init(pipe(d.sequence(3), d.block(scale, name="norm"))).params)
    ['norm.gain']
    """
    return Layer(_describe("block", [function]), partial(_block, function), name)


def _block(function: Step, blueprint: Blueprint, name: str | None) -> Blueprint:
    single(blueprint, title("block", name))
    stem = str(getattr(function, "__name__", "")).strip("_")
    identity = Block(stem if stem.isidentifier() else "block", BLOCK.get())
    token = BLOCK.set(identity)
    try:
        result = apply(function, blueprint)
    finally:
        BLOCK.reset(token)
    return attach("block", {}, [result], name, closes=identity)


@dataclass(eq=False)
class _Ties:
    """A shared layer's parameters, by the position of their node. It equals only itself."""

    by_position: dict[int, Tie] = field(default_factory=dict)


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
    return Layer(_describe("shared", [layer]), partial(_shared, layer, _Ties()), name)


def _shared(layer: Step, ties: _Ties, blueprint: Blueprint, name: str | None) -> Blueprint:
    token = SHARING.set((Sharing(ties.by_position), *SHARING.get()))
    try:
        return apply(layer, blueprint, name)
    finally:
        SHARING.reset(token)


def _describe(kind: str, layers: Sequence[Step]) -> str:
    for layer in layers:
        if not callable(layer):
            raise checks.refuse(f"Each argument of {kind}", "a layer", layer)
    return f"{kind}({', '.join(map(describe_step, layers))})"
