"""Sequences inside the steps of a sequence."""

import json
from functools import partial

from dflow._base import checks
from dflow._base.errors import OptionError, ShapeError
from dflow._blueprint.blueprint import Blueprint, node_of, single
from dflow._blueprint.kinds import KINDS, need_numbers
from dflow._blueprint.layer import Layer, Step, attach
from dflow._blueprint.node import title
from dflow._blueprint.outlines import steps_left
from dflow._layers.combinators import chain
from dflow._layers.inputs import sequence, tokens
from dflow._layers.nesting import separate


@checks.public
def within(*layers: Step, lengths: Blueprint | None = None, name: str | None = None) -> Layer:
    """Applies layers to each step's `[n, width]` array, as if that were a sequence of `n` steps.

    If they end in `abbreviate` or `pool`, each step gets a vector. Otherwise it gets an array
    again, with zeros after its real steps. `within` also takes what `characters` gives.

    lengths: a blueprint of width 1 with each step's real count, from 0 to `n`. By default, all.

    >>> pipe(d.sequence((20, 4)), d.within(d.gru(8), d.abbreviate())).shape
    (8,)
    """
    if not layers:
        raise OptionError("within needs at least one layer.")
    for layer in layers:
        if not callable(layer):
            fix = "Pass lengths by keyword." if isinstance(layer, Blueprint) else ""
            raise checks.refuse("Each argument of within", "a layer", layer, fix)
    counts = [] if lengths is None else [lengths]
    for each in counts:
        single(each, "within: lengths")
    inner = chain(*layers)
    return Layer("within" + repr(inner).removeprefix("chain"), partial(_apply, inner, counts), name)


def _apply(inner: Layer, counts: list[Blueprint], array: Blueprint, name: str | None) -> Blueprint:
    subject = title("within", name)
    shapes = [single(each, subject).shape for each in (array, *counts)]
    KINDS["within"].check(subject, {"lengths": bool(counts)}, shapes)
    count, *dims = shapes[0].dims
    x = tokens(dims[0], name="within.x") if shapes[0].ids else sequence(dims, name="within.x")
    y = inner(x)
    need_numbers(f"The end of {subject}", node_of(y).shape)
    body, outer = separate({"y": y}, x)
    if (steps := steps_left(body, count)) == 0:
        raise ShapeError(f"The layers of {subject} leave nothing of its {count} steps.")
    options = {"lengths": bool(counts), "steps": steps, "step": json.loads(body.json)}
    return attach("within", options, [array, *counts, *outer], name, step=body)
