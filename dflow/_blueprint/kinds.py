"""Reads kinds.json, the table of node kinds, as Java does. docs/architecture.md explains it."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from dflow._base import checks
from dflow._base.errors import OptionError, ShapeError
from dflow._blueprint.expression import Names, evaluate, fill, holds
from dflow._blueprint.node import Shape
from dflow._blueprint.options import MAX_AXES, TYPES

_TABLE = json.loads(Path(__file__).with_suffix(".json").read_bytes())

CHOICES: dict[str, list[str]] = {**_TABLE["choices"], "function": list(_TABLE["functions"])}
_TYPES = TYPES | {name: partial(checks.choice, choices=each) for name, each in CHOICES.items()}

# Conditions, each with what to say if it does not hold.
Rules = Sequence[Sequence[str]]


@dataclass(frozen=True)
class Kind:
    """One row of the table."""

    name: str
    inputs: Sequence[int | None]
    shape: str
    causal: Rules | bool
    options: Mapping[str, str] = field(default_factory=dict)
    added: Mapping[str, Any] = field(default_factory=dict)
    limits: Rules = ()
    needs: Rules = ()
    takes: str | None = None
    gives: str | None = None
    in_step: Sequence[str] = ()
    takes_ids: bool = False
    passes_ids: bool = False
    gives_ids: bool = False
    per_row: bool = False
    shares: bool = False
    format: int = 1

    def checked(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """The given options in their canonical form, if they are in range."""
        options = {
            key: None
            if given[key] is None and type_name.endswith("?")
            else _TYPES[type_name.rstrip("?")](f"{self.name}: {key}", given[key])
            for key, type_name in self.options.items()
            if key in given
        }
        if fault := _first_fault(self.limits, options):
            raise OptionError(f"{self.name}: {fault}")
        return options

    def stored(self, options: Mapping[str, Any]) -> Mapping[str, Any]:
        """What the JSON holds. An option that format 2 added is left out at its default."""
        usual = {key: tuple(each) if each == [] else each for key, each in self.added.items()}
        return {key: each for key, each in options.items() if (key, each) not in usual.items()}

    def format_of(self, options: Mapping[str, Any]) -> int:
        return self.format if self.added.keys().isdisjoint(self.stored(options)) else 2

    def shape_of(
        self, subject: str, options: Names, inputs: Sequence[Shape], step: Shape | None
    ) -> Shape:
        """The result's shape, if the inputs fit. `step` is the shape of a scan's `y`."""
        names = self.check(subject, options, inputs)
        dims = evaluate(self.shape, {**names, "step": step and step.dims})
        if not 0 < len(dims) <= MAX_AXES or (len(dims) > 1 and math.prod(dims) > checks.MAX_SIZE):
            raise ShapeError(
                f"{subject} would give the shape {list(dims)}, but a shape has 1 to {MAX_AXES} "
                f"axes and up to {checks.MAX_SIZE:,} values."
            )
        if self.gives:
            return Shape(self.gives == "sequence", dims, self.gives_ids, self.gives == "fixed")
        fixed = not self.per_row and all(each.fixed for each in inputs)
        sequence = any(each.sequence for each in inputs[: self.count_in_step(options, inputs)])
        return Shape(sequence, dims, self.gives_ids, fixed)

    def check(self, subject: str, options: Names, inputs: Sequence[Shape]) -> Names:
        """Refuses inputs that do not fit, and gives the names that the rules see."""
        self._check_inputs(subject, inputs)
        names = _names(options, inputs)
        if fault := _first_fault(self.needs, names):
            raise ShapeError(f"{subject} {fault}")
        return names

    def count_in_step(self, options: Names, inputs: Sequence[object]) -> int:
        """How many inputs advance with the result. The node reads the others whole."""
        return int(evaluate(self.in_step[0], options)) if self.in_step else len(inputs)

    def needs_whole(self, options: Names, inputs: Sequence[Shape]) -> str | None:
        """Why such a node cannot take a sequence a piece at a time, if it cannot."""
        rules = () if isinstance(self.causal, bool) else self.causal
        fault = _first_fault(rules, _names(options, inputs)) if rules else None
        whole = inputs[self.count_in_step(options, inputs) :]
        return fault or (self.in_step[1] if any(each.sequence for each in whole) else None)

    def _check_inputs(self, subject: str, inputs: Sequence[Shape]) -> None:
        least, most = self.inputs
        if not (least or 0) <= len(inputs) <= (math.inf if most is None else most):
            raise ShapeError(f"{subject} has the wrong number of inputs.")
        for shape in inputs[self.passes_ids :]:
            if not self.takes_ids:
                need_numbers(subject, shape)
            elif not shape.ids:
                raise ShapeError(
                    f"{subject} expects ids, got numbers {shape}. Apply it to tokens() or "
                    "category(), or use dense(width)."
                )
        if self.takes == "sequence":
            need_sequence(subject, inputs[0])
        elif self.takes == "vector" and inputs[0].sequence:
            raise ShapeError(
                f"{subject} expects a vector [batch, width], got a sequence {inputs[0]}. "
                "Put abbreviate() or pool() before it."
            )


def need_numbers(subject: str, shape: Shape) -> None:
    if shape.ids:
        layer = "within(embedding(width), ...)" if len(shape.dims) > 1 else "embedding(width)"
        raise ShapeError(f"{subject} expects numbers, got {shape}. Put {layer} before it.")


def need_sequence(subject: str, shape: Shape) -> None:
    if not shape.sequence:
        raise ShapeError(
            f"{subject} expects a sequence [batch, time, width], got a vector {shape}. "
            "Put it before abbreviate() or pool(), or after repeat(steps). Inside a scan's step, "
            "x is one step and so a vector."
        )


class _Shapes(tuple[Shape, ...]):
    """The inputs' shapes, as a message lists them."""

    def __str__(self) -> str:
        return " and ".join(map(str, self))


def _names(options: Names, inputs: Sequence[Shape]) -> Names:
    dims = tuple(shape.dims for shape in inputs)
    return {
        **options,
        **dict(zip("xyz", dims, strict=False)),
        "xs": dims,
        "levels": tuple(shape.level for shape in inputs),
        "shapes": _Shapes(inputs),
        "arity": lambda function: len(_TABLE["functions"][function]),
    }


def _first_fault(rules: Rules, names: Names) -> str | None:
    for condition, message in rules:
        if not holds(evaluate(condition, names)):
            return fill(message, names)
    return None


def _kind(name: str, row: dict[str, Any]) -> Kind:
    """A row adds to its family's options and rules, and replaces the rest."""
    family = _TABLE["families"].get(row.pop("family", None), {})
    joined = {key: [*family.get(key, ()), *row.get(key, ())] for key in ("limits", "needs")}
    options = {**family.get("options", {}), **row.get("options", {})}
    return Kind(name, **{**family, **row, **joined, "options": options})


KINDS = {name: _kind(name, row) for name, row in _TABLE["kinds"].items()}
