"""The plot of a run of training."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from dflow._base import checks
from dflow._base.errors import OptionError, ShapeError
from dflow._model.checkpoint import Checkpoint
from dflow._model.history import chosen_epoch
from dflow._model.model import Model
from dflow._plots.axes import as_label, as_numbers, axes_or_new, whole_ticks

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@checks.public
def plot_history(
    history: Model | Checkpoint | Iterable[Mapping[str, float]],
    *,
    metric: str = "loss",
    axes: Axes | None = None,
) -> Axes:
    """A figure against the epoch, for each output too. Validation is dashed, and its best marked.

    history: a trained model, a checkpoint, or their `.history`, a record for each epoch.
    metric: "loss", "rate", or one of the `metrics` of `fit`, such as "accuracy".
    axes: matplotlib's axes to draw on; by default, those of a new figure. They are returned.

    >>> model, x, y = d.init(pipe(d.vector(1), d.dense(1))), [[0], [1]], [1, 3]
    >>> axes = d.plot_history(d.fit(model, x, y, loss="mse", epochs=5, validation=(x, y)))
    >>> axes.get_legend_handles_labels()[1]
    ['loss', 'validation_loss', 'best: epoch 5']
    """
    history = history.model if isinstance(history, Checkpoint) else history
    chosen = chosen_epoch(history._history) if isinstance(history, Model) else None
    curves = _curves(history.history if isinstance(history, Model) else history)
    stems = {key: key.removeprefix("validation_") for key in curves}
    metric = checks.name("plot_history: metric", metric)
    keys = [key for key, stem in stems.items() if metric in (key, stem, stem.rpartition(".")[2])]
    if not keys:
        hint = checks.hint(metric, dict.fromkeys(stems.values()))
        raise OptionError(f"plot_history: the history has no {metric!r}. {hint}")
    axes = axes_or_new(axes, 7, 4)
    colours: dict[str, Any] = {}
    for key in keys:
        (line,) = axes.plot(
            *curves[key].T,
            color=colours.get(stems[key]),
            linestyle="-" if key == stems[key] else "--",
            marker=("o" if key == stems[key] else "x") if len(curves[key]) <= 25 else "",
            markersize=4,
            label=as_label(key, longest=60),
        )
        colours[stems[key]] = line.get_color()
    if len(validated := curves.get("validation_loss", ())) > 1 or chosen:
        best = chosen or min(validated, key=lambda point: point[1])[0]
        axes.axvline(best, color="grey", linestyle=":", label=f"best: epoch {best:.0f}")
    values = np.concatenate([curves[key][:, 1] for key in keys])
    if 0 < 100 * values.min() < values.max():
        axes.set_yscale("log")
    whole_ticks(axes.xaxis)
    axes.set(xlabel="epoch", ylabel=as_label(metric))
    axes.legend(fontsize="small", loc="best")
    return axes


def _curves(history: object) -> dict[str, NDArray[Any]]:
    """The `[epochs, 2]` points of each figure."""
    subject = "plot_history: history"
    points: dict[str, list[tuple[Any, Any]]] = {}
    for number, record in enumerate(checks.items(subject, history, "records, or a model"), 1):
        if not isinstance(record, Mapping):
            raise checks.refuse(f"{subject}: each record", "a dict of figures", record)
        for key in record:
            if key != "epoch":
                points.setdefault(str(key), []).append((record.get("epoch", number), record[key]))
    if not points:
        raise ShapeError(f"{subject} is empty. Pass the model that fit returned.")
    return {key: as_numbers(f"{subject}: {key!r}", each) for key, each in points.items()}
