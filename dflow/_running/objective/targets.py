"""What each output should have been, and how much each target counts."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dflow._base import checks
from dflow._base.arrays import Floats, as_array, finite
from dflow._base.errors import OptionError, ShapeError
from dflow._blueprint.node import Node, Shape, final_crf, labels_of
from dflow._data import reading
from dflow._data.missing import are_missing
from dflow._data.rows import Form, Rows, Selection
from dflow._running.objective.costs import Cost
from dflow._running.objective.tracing import Dims


@dataclass(frozen=True, eq=False)
class Target:
    """Compact flat values, class ids among them.

    weights: `weight_width` for each row or step, one for each result of the loss; None for ones.
    """

    form: Form
    values: Floats
    weight_width: int
    weights: Floats | None = None

    def take(self, selection: Selection) -> Target:
        form, positions = selection.of(self.form)
        weights = None if self.weights is None else self.weights.take(positions, axis=0)
        return Target(form, self.values.take(positions, axis=0), self.weight_width, weights)

    def weighted(self, factors: NDArray[Any]) -> Target:
        shape = len(self.values), self.weight_width
        before = np.ones(shape, np.float32) if self.weights is None else self.weights
        with np.errstate(over="ignore"):
            weights = (before * factors).astype(np.float32, order="C", copy=False)
        return Target(self.form, self.values, self.weight_width, weights)


class Classes(NamedTuple):
    """One output's `class_weights` and `ignore`, as the caller gave them."""

    weights: Any
    ignored: Any


def target_shape(subject: str, y: Any, output: Shape) -> Dims:
    """The shape of one row's or step's target, going by the first. With none, the output's."""
    if y is None or isinstance(y, Mapping) or np.isscalar(y) or not np.iterable(y):
        return output.dims  # Reading it will say what is wrong.
    rows = y if isinstance(y, list | tuple) else as_array(subject, y)
    for row in rows if getattr(rows, "ndim", 1) else ():
        shape = as_array(subject, row).shape
        if output.sequence and shape[:1] == (0,):
            continue
        dims = shape[output.sequence :] or (1,)
        return dims if all(dims) and len(shape) >= output.sequence else output.dims
    return output.dims


class TargetReader:
    """Checks the targets of one output. `subject` is what a message calls them."""

    def __init__(self, subject: str, node: Node, cost: Cost, classes: Classes) -> None:
        self._subject, self._cost, self._classes = subject, cost, classes
        self.labels = labels_of(node)
        self._crf = final_crf(node) if cost.kind == "crf" else None
        if self._crf and classes.weights is not None:
            raise OptionError(
                "class_weights weigh single steps, but the loss 'crf' scores a whole row of tags. "
                "Use sample_weights, with one for each row."
            )

    def read(self, y: Any, form: Form) -> Target:
        rows, cost = self._rows(y, form), self._cost
        plain = rows.values.dtype == np.float32 and not (
            cost.classifies or cost.pools or cost.counts
        )
        if plain and np.isfinite(rows.values).all():  # One pass over the targets is enough.
            return Target(
                rows.form, np.require(rows.values, requirements=["C", "A"]), cost.weight_width
            )
        named = cost.takes_classes and _are_names(rows.values)
        if named and self.labels is None:
            raise ShapeError(
                f"{self._subject} holds label names, but the output has none. "
                "End the blueprint with labels([...]), or pass class ids."
            )
        kept = ~are_missing(rows.values)
        if self._classes.ignored is not None and kept.any():
            kept[kept] = rows.values[kept] != self._ignored_value(named)
        rows = self._numbers(_filled(rows, kept, self.labels[0] if named and self.labels else 0))
        if self._crf and self._crf.options["forbidden"]:
            self._check_allowed(rows, kept[:, 0], self._crf.options["forbidden"])
        target = Target(rows.form, rows.values.astype(np.float32, copy=False), cost.weight_width)
        if cost.weight_width < kept.shape[1]:
            kept = np.all(kept, axis=1)[:, None]
        if cost.pools:
            target = target.weighted(_spread_over_steps(kept, rows.form))
        elif not kept.all():
            target = target.weighted(kept)
        if self._classes.weights is not None:
            target = target.weighted(self._class_factors(target.values))
        return target

    def names(self, y: Any, form: Form) -> set[str] | None:
        """The label names in the targets, or None if they are ids."""
        rows = self._rows(y, form)
        present = ~are_missing(rows.values)
        if present.any() and not _are_names(rows.values):
            return None
        reading.look_up(self._subject, _filled(rows, present, ""), {}, 0)  # It takes only strings.
        ignored = self._classes.ignored
        return {checks.plain(each) for each in rows.values[present] if each != ignored}

    def sample_factors(self, subject: str, given: Any, form: Form) -> NDArray[Any]:
        each_step = np.iterable(given) and np.iterable(next(iter(given), None))
        if each_step and (self._cost.pools or self._crf):
            raise OptionError(
                f"{subject} has a weight for each step, but the loss gives one result for a whole "
                "sequence. Give one weight for each row."
            )
        rows = reading.read_like_output(
            subject, given, form if each_step else Form(form.rows), (1,)
        )
        weights = reading.numbers(subject, rows).values
        _need_nonnegative(subject, weights)
        if each_step or form.lengths is None:
            return weights
        return weights.repeat(form.lengths, axis=0)

    def _check_allowed(self, rows: Rows, kept: NDArray[np.bool_], forbidden: Any) -> None:
        """Refuses tags that a CRF's constraints forbid, since their likelihood is 0."""
        tags, form, count = rows.values[:, 0], rows.form, self._cost.output.width
        assert form.lengths is not None
        before, both_kept = np.roll(tags, 1), kept & np.roll(kept, 1)
        starts = form.starts[form.lengths > 0]
        before[starts], both_kept[starts] = count, kept[starts]
        for at in np.flatnonzero(both_kept & np.isin(before * count + tags, forbidden))[:1]:
            names = self.labels or range(count)
            place = "first" if before[at] == count else f"after {names[before[at]]!r}"
            raise ShapeError(
                f"{self._subject} has {names[tags[at]]!r} {place} at {form.locate(at)}, which the "
                "constraints of crf forbid. Correct the tags (IOB1 starts entities with I-), "
                "or leave the constraints out."
            )

    def _rows(self, y: Any, form: Form) -> Rows:
        """Flat values, still of the caller's type."""
        dims = self._cost.target
        rows = reading.read_like_output(self._subject, y, form, dims, self._advice(form))
        return Rows(rows.values.reshape(len(rows.values), math.prod(dims)), rows.form)

    def _advice(self, form: Form) -> str:
        cost, dims = self._cost, self._cost.target
        each = f"width {dims[0]}" if len(dims) == 1 else f"shape {dims}"
        if cost.takes_classes:
            many = f"class ids or label names of shape {dims[:-1]}"
            each = "one class id or label name" if len(dims) == 1 else many
        loss = "loss" if cost.graph else f"{cost.kind} loss"
        fix = f"The {loss} of this output takes {each} for each "
        if form.lengths is None:
            fix += "row. For one at each step of a horizon, end with unflatten(steps)."
        else:
            fix += "step. For one target a row, put abbreviate() or pool() in the network."
        if cost.takes_classes:
            return fix + " Turn one-hot targets into ids with argmax(-1)."
        return fix + " Class ids go with cross_entropy." * (dims[-1] > 1 and not cost.graph)

    def _numbers(self, rows: Rows) -> Rows:
        subject, cost = self._subject, self._cost
        if cost.kind == "binary_cross_entropy":
            return _probabilities(f"{subject}, for binary_cross_entropy,", rows)
        if not cost.takes_classes:
            rows = reading.numbers(subject, rows)
            if cost.counts:
                _need_nonnegative(f"{subject}, as counts,", rows.values)
            return rows
        if self.labels and _are_names(rows.values):
            return _label_ids(subject, rows, self.labels)
        fix = "Ids count from 0, and ignore= can pass over one label."
        return reading.ids(subject, rows, cost.output.width, fix)

    def _ignored_value(self, named: bool) -> object:
        """The ignored label as the targets spell it."""
        ignored, labels = self._classes.ignored, self.labels
        if isinstance(ignored, str) and not named and labels and ignored in labels:
            return labels.index(ignored)
        if named:
            return checks.instance("ignore, like the targets,", ignored, str)
        return checks.number("ignore, like the targets,", ignored)

    def _class_factors(self, values: Floats) -> NDArray[Any]:
        given, binary = self._classes.weights, self._cost.kind == "binary_cross_entropy"
        count = 2 if binary else self._cost.output.width
        labels = () if binary else self.labels or ()
        if hasattr(given, "items"):  # A mapping, or a pandas Series.
            table = [1.0] * count
            for key, weight in given.items():
                if isinstance(key, str) and key not in labels:
                    hint = checks.hint(key, labels)
                    raise ShapeError(f"class_weights: there is no label {key!r}. {hint}")
                position = labels.index(key) if isinstance(key, str) else key
                table[checks.count("class_weights: each id", position, 0, count - 1)] = weight
            given = table
        weights = finite("class_weights", given, (count,), ", one for each class")
        _need_nonnegative("class_weights", weights)
        if binary:
            return weights[0] * (1 - values) + weights[1] * values  # type: ignore[no-any-return]
        return weights[values.astype(np.intp)]


def _spread_over_steps(kept: NDArray[np.bool_], form: Form) -> NDArray[Any]:
    """A weight of 1 for each row that misses nothing, shared equally among its steps."""
    assert form.lengths is not None
    row_of = np.repeat(np.arange(form.rows), form.lengths)
    whole = np.ones((form.rows, kept.shape[1]))
    steps, columns = np.nonzero(~kept)
    whole[row_of[steps], columns] = 0
    weights: NDArray[Any] = whole[row_of] / form.lengths[row_of, None]
    return weights


def _are_names(values: NDArray[Any]) -> bool:
    boxed = values.dtype == object and any(isinstance(each, str) for each in values.flat)
    return boxed or values.dtype.kind in "UT"


def _filled(rows: Rows, kept: NDArray[np.bool_], stand_in: Any) -> Rows:
    if kept.all():
        return rows
    values = rows.values.astype(object) if isinstance(stand_in, str) else rows.values
    return Rows(np.where(kept, values, stand_in), rows.form)


def _label_ids(subject: str, rows: Rows, labels: tuple[str, ...]) -> Rows:
    found = reading.look_up(subject, rows, {name: at for at, name in enumerate(labels)}, -1)
    if (found.values < 0).any():
        position, column = np.argwhere(found.values < 0)[0]
        name = str(rows.values[position, column])
        raise ShapeError(
            f"{subject} has the unknown label {name!r} at {rows.form.locate(position)}. "
            + checks.hint(name, labels)
        )
    return found


def _probabilities(subject: str, given: Rows) -> Rows:
    rows = reading.numbers(subject, given)
    outside = (rows.values < 0) | (rows.values > 1)
    if outside.any():
        position, column = np.argwhere(outside)[0]
        raise ShapeError(
            f"{subject} expects values from 0 to 1, got "
            f"{rows.values[position, column]} at {rows.form.locate(position)}."
        )
    return rows


def _need_nonnegative(subject: str, weights: NDArray[Any]) -> None:
    if (weights < 0).any():
        raise ShapeError(f"{subject} cannot be negative, got {weights.min()}.")
