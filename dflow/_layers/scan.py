"""A user's own recurrent cell."""

import inspect
import json
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from dflow._base import checks
from dflow._base.errors import OptionError
from dflow._blueprint.blueprint import Blueprint, single
from dflow._blueprint.kinds import KINDS, need_numbers
from dflow._blueprint.layer import Layer, attach
from dflow._blueprint.node import title
from dflow._blueprint.table import describe_call
from dflow._layers.inputs import vector
from dflow._layers.nesting import separate
from dflow._layers.recurrent import Initial, read_initial

Step = Callable[[Blueprint, Mapping[str, Blueprint]], tuple[Blueprint, Mapping[str, Blueprint]]]


class _Entries(dict[str, Blueprint]):
    """The state as a step gets it."""

    def __missing__(self, key: object) -> Blueprint:
        raise OptionError(
            f"The step reads state[{key!r}], but scan's state= declares {list(self)}."
        )


@checks.public
def scan(
    step: Step,
    *,
    state: Mapping[str, int | Sequence[int]],
    direction: str = "forward",
    initial: Initial | None = None,
    name: str | None = None,
) -> Layer:
    """A recurrent layer from one step: `[batch, time, inputs]` to `[batch, time, y's width]`.

    step: `step(x, state)` gives `(y, next_state)`. It is called once, as the layer is applied, with
        a vector blueprint and a dict of them, and builds on those with layers and arithmetic.
        It may also use blueprints from outside: vectors as they are, and sequences to `pool`
        or attend over.
    state: the name of each state entry, and its width or shape.
    direction: as for `lstm`. A second direction has parameters of its own.
    initial: `final_state(encoder)`, a dict of vectors by entry, or a vector for the only entry or
        for "h". The entries that are left start as zeros.

    >>> def step(x, state):
    ...     h = d.dense(8, activation="tanh")(d.concat(x, state["h"]))
    ...     return h, {"h": h}
    >>> list(d.init(pipe(d.sequence(3), d.scan(step, state={"h": 8}))).params)
    ['scan.dense.weight', 'scan.dense.bias']
    """
    try:
        inspect.signature(step).bind("x", "state")
    except (TypeError, ValueError):
        raise checks.refuse(
            "scan: step", "a function of two arguments, x and state", step
        ) from None
    options = KINDS["scan"].checked({"state": state, "direction": direction})
    options["starts"], sources = read_initial("scan", initial, list(options["state"]))
    apply = partial(_apply, step, options, sources)
    return Layer(describe_call("scan", options), apply, name)


def _apply(
    step: Step,
    options: dict[str, Any],
    initial: list[Blueprint],
    blueprint: Blueprint,
    name: str | None,
) -> Blueprint:
    subject = title("scan", name)
    shape = single(blueprint, subject).shape
    need_numbers(subject, shape)
    x = vector(shape.dims, name="step.x")
    state = {key: vector(dims, name=f"state.{key}") for key, dims in options["state"].items()}
    results = _results(subject, step(x, _Entries(state)), list(state))
    body, outer = separate(results, x, *state.values())
    from_encoder = bool(initial) and not options["starts"]
    stored = {**options, "initial": from_encoder, "step": json.loads(body.json)}
    return attach("scan", stored, [blueprint, *initial, *outer], name, step=body)


def _results(subject: str, returned: Any, keys: list[str]) -> dict[str, Blueprint]:
    """The outputs that the step gave: `y`, then each state entry."""
    paired = isinstance(returned, tuple | list) and len(returned) == 2
    if not paired or not isinstance(returned[1], Mapping) or set(returned[1]) != set(keys):
        got = checks.describe(returned)
        if paired and isinstance(returned[1], Mapping):
            got = checks.describe(list(returned[1]))
        elif paired:
            got = f"a state of type {type(returned[1]).__name__}"
        raise OptionError(
            f"{subject} expects its step to return (y, state), where state is a dict with the keys "
            f"{keys}, got {got}."
        )
    results = {"y": returned[0], **{f"next.{key}": returned[1][key] for key in keys}}
    for each in results.values():
        need_numbers(subject, single(each, f"What the step of {subject} returns").shape)
    return results
