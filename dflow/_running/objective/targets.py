"""What each output should have been, and how much each target counts."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dflow._base import checks
from dflow._base.arrays import Floats, finite
from dflow._base.errors import OptionError, ShapeError
from dflow._blueprint.node import Node, labels_of
from dflow._data import reading
from dflow._data.missing import are_missing
from dflow._data.rows import Form, Rows, Selection
from dflow._running.inputs.feed import Feed
from dflow._running.inputs.names import about_output, by_output, need_dict
from dflow._running.objective.losses import Loss


@dataclass(frozen=True, eq=False)
class Target:
    """Compact values, class ids among them, with a weight for each value or None for ones."""

    form: Form
    values: Floats
    weights: Floats | None

    def take(self, selection: Selection) -> Target:
        form, positions = selection.of(self.form)
        weights = None if self.weights is None else self.weights.take(positions, axis=0)
        return Target(form, self.values.take(positions, axis=0), weights)

    def weighted(self, factors: NDArray[Any]) -> Target:
        ones = np.ones_like(self.values) if self.weights is None else self.weights
        with np.errstate(over="ignore"):
            return Target(self.form, self.values, (ones * factors).astype(np.float32, copy=False))


def read_targets(
    feed: Feed,
    losses: list[Loss],
    y: Any,
    sample_weights: Any = None,
    class_weights: Any = None,
    ignore: Any = None,
) -> list[Target]:
    graph = feed.graph
    options = zip(
        _by_target(feed, losses, y, ignore),
        by_output(graph, "sample_weights", sample_weights),
        _for_classes(feed, losses, "class_weights", class_weights),
        strict=True,
    )
    targets = []
    for ((name, node), form, loss, values, ignored), samples, classes in options:
        subject = about_output(graph, "y", name)
        width = loss._target_width(node.shape.width)
        target = _read(subject, node, loss, _rows(subject, values, form, width, loss), ignored)
        if classes is not None:
            target = target.weighted(_class_factors(node, loss, classes, target.values))
        if samples is not None:
            subject = about_output(graph, "sample_weights", name)
            target = target.weighted(_sample_factors(subject, samples, form))
        targets.append(target)
    return targets


def label_names(feed: Feed, losses: list[Loss], y: Any, ignore: Any) -> dict[str, set[str]]:
    """The names in `y`, for each output that has no labels yet and is not given ids."""
    found = {}
    for (name, node), form, loss, values, ignored in _by_target(feed, losses, y, ignore):
        if loss.kind != "cross_entropy" or labels_of(node):
            continue
        subject = about_output(feed.graph, "y", name)
        rows = _rows(subject, values, form, 1, loss)
        present = ~are_missing(rows.values)
        if _are_names(rows.values) or not present.any():
            # This refuses whatever is no string.
            reading.look_up(subject, _filled(rows, present, ""), {}, 0)
            found[name] = {checks.plain(each) for each in rows.values[present] if each != ignored}
    return found


def _by_target(
    feed: Feed, losses: list[Loss], y: Any, ignore: Any
) -> Iterator[tuple[tuple[str, Node], Form, Loss, Any, Any]]:
    """Each output's name and node, with its form, loss, targets and ignored label."""
    need_dict(feed.graph, "y", y)
    return zip(
        feed.graph.outputs.items(),
        feed.outputs,
        losses,
        by_output(feed.graph, "y", y, complete=True),
        _for_classes(feed, losses, "ignore", ignore),
        strict=True,
    )


def _for_classes(feed: Feed, losses: list[Loss], subject: str, given: Any) -> list[Any]:
    """An option that only the entropies take. One value for all outputs passes over the others."""
    values = by_output(feed.graph, subject, given)
    each_named = feed.graph.named_outputs and isinstance(given, Mapping)
    meant = each_named or not any(each._classifies for each in losses)
    for loss, value in zip(losses, values, strict=True):
        if value is not None and not loss._classifies and meant:
            raise OptionError(f"{subject} belongs to the entropy losses, not to {loss.kind!r}.")
    return [value if loss._classifies else None for loss, value in zip(losses, values, strict=True)]


def _rows(subject: str, values: object, form: Form, width: int, loss: Loss) -> Rows:
    each = "one class id or label name" if loss.kind == "cross_entropy" else f"width {width}"
    fix = f"The {loss.kind} loss of this output takes {each} for each "
    if form.lengths is None:
        fix += "row. For one at each step of a horizon, end with unflatten(steps)."
    else:
        fix += "step. For one target a row, put abbreviate() or pool() in the network."
    if loss.kind == "cross_entropy":
        fix += " Turn one-hot targets into ids with argmax(-1)."
    elif width > 1:
        fix += " Class ids go with cross_entropy."
    return reading.read_like_output(subject, values, form, (width,), fix)


def _are_names(values: NDArray[Any]) -> bool:
    boxed = values.dtype == object and any(isinstance(each, str) for each in values.flat)
    return boxed or values.dtype.kind in "UT"


def _read(subject: str, node: Node, loss: Loss, rows: Rows, ignored: object) -> Target:
    named = loss.kind == "cross_entropy" and _are_names(rows.values)
    labels = labels_of(node)
    if named and labels is None:
        raise ShapeError(
            f"{subject} holds label names, but the output has none. "
            "End the blueprint with labels([...]), or pass class ids."
        )
    kept = ~are_missing(rows.values)
    if ignored is not None and kept.any():
        kept[kept] = rows.values[kept] != _ignored_value(ignored, labels, named)
    rows = _filled(rows, kept, labels[0] if named and labels else 0)
    if named and labels:
        rows = _label_ids(subject, rows, labels)
    elif loss.kind == "cross_entropy":
        fix = "Ids count from 0, and ignore= can pass over one label."
        rows = reading.ids(subject, rows, node.shape.width, fix)
    elif loss._classifies:
        rows = _probabilities(f"{subject}, for binary_cross_entropy,", rows)
    else:
        rows = reading.numbers(subject, rows)
    target = Target(rows.form, rows.values.astype(np.float32, copy=False), None)
    return target if kept.all() else target.weighted(kept)


def _filled(rows: Rows, kept: NDArray[np.bool_], stand_in: Any) -> Rows:
    if kept.all():
        return rows
    values = rows.values.astype(object) if isinstance(stand_in, str) else rows.values
    return Rows(np.where(kept, values, stand_in), rows.form)


def _ignored_value(ignored: object, labels: tuple[str, ...] | None, named: bool) -> object:
    """The ignored label as the targets spell it."""
    if isinstance(ignored, str) and not named and labels and ignored in labels:
        return labels.index(ignored)
    if named:
        return checks.instance("ignore, like the targets,", ignored, str)
    return checks.number("ignore, like the targets,", ignored)


def _label_ids(subject: str, rows: Rows, labels: tuple[str, ...]) -> Rows:
    found = reading.look_up(subject, rows, {name: at for at, name in enumerate(labels)}, -1)
    if (found.values < 0).any():
        position = int(np.argmin(found.values))
        name = str(rows.values.flat[position])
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


def _class_factors(node: Node, loss: Loss, given: Any, values: Floats) -> NDArray[Any]:
    binary = loss.kind == "binary_cross_entropy"
    count = 2 if binary else node.shape.width
    labels = () if binary else labels_of(node) or ()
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


def _sample_factors(subject: str, given: Any, form: Form) -> NDArray[Any]:
    each_step = np.iterable(given) and np.iterable(next(iter(given), None))
    layout = form if each_step else Form(form.rows)
    rows = reading.read_like_output(subject, given, layout, (1,))
    weights = reading.numbers(subject, rows).values
    _need_nonnegative(subject, weights)
    return weights if each_step or form.lengths is None else weights.repeat(form.lengths, axis=0)


def _need_nonnegative(subject: str, weights: NDArray[Any]) -> None:
    if (weights < 0).any():
        raise ShapeError(f"{subject} cannot be negative, got {weights.min()}.")
