"""Metrics for classes."""

import numbers
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dflow._base import checks
from dflow._base.errors import OptionError, ShapeError
from dflow._data.metrics.confusion import ConfusionMatrix
from dflow._data.metrics.pairs import Pairs, read_pairs

# A confusion matrix is square, and this many classes take 800 MB.
MAX_CLASSES = 10_000

FROM_SCORES = "Turn scores into classes with classify."


class Scores(NamedTuple):
    precision: float
    recall: float
    f1: float


@checks.public
def accuracy(predicted: Any, actual: Any, lengths: Any = None, *, ignore: Any = None) -> float:
    """The share of classes that are right. Missing actual values count for nothing, in any metric.

    predicted: what `classify` gives: `[batch]` or `[batch, time]` ids or names, or a list of rows.
    actual: the same shape.
    lengths: of padded arrays.
    ignore: an actual class that counts for nothing.

    >>> d.accuracy([["DET", "NOUN", "NOUN"], ["VERB"]], [["DET", "NOUN", "VERB"], ["VERB"]])
    0.75
    """
    _, said, true = _classes("accuracy", predicted, actual, lengths, ignore)
    return float(np.mean(said == true))


@checks.public
def confusion_matrix(
    predicted: Any,
    actual: Any,
    lengths: Any = None,
    *,
    labels: Iterable[Any] | None = None,
    ignore: Any = None,
) -> ConfusionMatrix:
    r"""How often each actual class got each prediction. The arguments are as for `accuracy`.

    Its counts are `[classes, classes]`, with a row for each actual class.

    labels: the classes, in order; by default, those that occur, sorted.

    >>> d.confusion_matrix(["cat", "cat", "dog"], ["cat", "dog", "dog"])
    actual \ predicted  cat  dog
    cat                   1    0
    dog                   1    1
    """
    found, said, true = _classes("confusion_matrix", predicted, actual, lengths, ignore)
    names = found if labels is None else checks.items("confusion_matrix: labels", labels, "classes")
    if len(names) > MAX_CLASSES:
        raise ShapeError(f"confusion_matrix takes {MAX_CLASSES:,} classes, got {len(names):,}.")
    positions = _positions("confusion_matrix", found, names)
    cells = np.bincount(positions[true] * len(names) + positions[said], minlength=len(names) ** 2)
    cells.flags.writeable = False
    return ConfusionMatrix(tuple(names), cells.reshape(len(names), -1))


@checks.public
def precision_recall_f1(
    predicted: Any,
    actual: Any,
    lengths: Any = None,
    *,
    average: str | None = "macro",
    labels: Iterable[Any] | None = None,
    ignore: Any = None,
) -> Any:
    """A named tuple of `precision`, `recall` and `f1`. The arguments are as for `accuracy`.

    Classes come as `[batch]` or `[batch, time]`.

    average: over the classes, "macro" is the plain mean, "weighted" goes by how often each is the
        actual one, and "micro" pools their counts. None gives a dict of such tuples by class.
    labels: the classes to score; by default, those that occur. A false alarm counts wherever it is,
        whereas `ignore` drops the positions of its class, and the false alarms there with them.

    A class that is never predicted has precision 0, and one that is never actual has recall 0.

    >>> d.precision_recall_f1([1, 1, 1, 0], [1, 0, 0, 0], average=None)[1]
    Scores(precision=0.3333333333333333, recall=1.0, f1=0.5)
    """
    subject = "precision_recall_f1"
    names, said, true = _classes(subject, predicted, actual, lengths, ignore)
    counts = [np.bincount(each, minlength=len(names)) for each in (true[said == true], said, true)]
    wanted = [name for name in names if name != ignore]
    if labels is not None:
        wanted = list(checks.items(f"{subject}: labels", labels, "classes"))
        _positions(subject, [], wanted)  # Each must come once.
        if not wanted or any(isinstance(n, str) != isinstance(names[0], str) for n in wanted):
            expected = f"a list of classes such as {names[0]!r}"
            raise checks.refuse(f"{subject}: labels", expected, labels)
    index = {name: position for position, name in enumerate(names)}
    table = np.pad(counts, [(0, 0), (0, 1)])[:, [index.get(name, -1) for name in wanted]]
    return averaged(subject, wanted, table, average)


def averaged(subject: str, names: list[Any], counts: NDArray[Any], average: str | None) -> Any:
    """From `[3, names]` counts: the right predictions, all predictions, and the actual cases."""
    if average is not None:
        checks.choice(f"{subject}: average", average, ("macro", "micro", "weighted"))
    right, claimed, present = counts.sum(axis=1, keepdims=True) if average == "micro" else counts
    table = np.stack([right, right, 2 * right]) / np.maximum(
        [claimed, present, claimed + present], 1
    )
    if average is None:
        return {name: Scores(*row) for name, row in zip(names, table.T.tolist(), strict=True)}
    weights = present if average == "weighted" else np.ones_like(present)
    return Scores(*(table @ weights / max(weights.sum(), 1)).tolist())


@checks.public
def perplexity(
    scores: Any,
    actual: Any,
    lengths: Any = None,
    *,
    labels: Iterable[str] | None = None,
    ignore: Any = None,
) -> float:
    """e to the mean cross-entropy: among how many classes the model hesitates.

    scores: the raw scores that `predict` gives, `[..., classes]`.
    actual: `[...]` class ids, or names if `labels=model.labels` is given.

    >>> round(d.perplexity(np.zeros((2, 5, 4)), np.ones((2, 5), int)), 3)
    4.0
    """
    pairs = read_pairs("perplexity", scores, actual, lengths, several="classes", ignore=ignore)
    values = pairs.finite("perplexity: scores", pairs.predicted)
    found, true = _distinct("perplexity: actual", pairs.actual)
    known: Any = range(values.shape[1])
    if isinstance(found[0], str):
        if labels is None:
            raise OptionError("perplexity: actual holds names. Pass labels=model.labels.")
        known = checks.distinct_strings("perplexity: labels", labels)
    if len(known) != values.shape[1]:
        raise ShapeError(f"perplexity has {len(known)} labels, but {values.shape[1]} classes.")
    with np.errstate(over="ignore"):
        return float(np.exp(surprise(values, _positions("perplexity", found, known)[true]).mean()))


def surprise(scores: NDArray[Any], classes: NDArray[Any]) -> NDArray[Any]:
    """The cross-entropy of each row of raw scores."""
    shifted = scores - scores.max(axis=1, keepdims=True)
    totals: NDArray[Any] = np.log(np.exp(shifted).sum(axis=1, dtype=np.float64))
    return totals - shifted[np.arange(len(scores)), classes]  # type: ignore[no-any-return]


def _classes(
    subject: str, predicted: Any, actual: Any, lengths: Any, ignore: Any
) -> tuple[list[Any], NDArray[np.intp], NDArray[np.intp]]:
    """The sorted classes, and the position among them of each predicted and each actual one."""
    pairs = read_pairs(subject, predicted, actual, lengths, ignore=ignore, fix=FROM_SCORES)
    return numbered(subject, pairs, lengths is None and getattr(predicted, "ndim", 0) == 2)


def numbered(
    subject: str, pairs: Pairs, padded: bool
) -> tuple[list[Any], NDArray[np.intp], NDArray[np.intp]]:
    """The same from pairs, which may be `padded` if they came as an array with no lengths."""
    said_names, said = _distinct(f"{subject}: predicted", pairs.predicted[:, 0])
    true_names, true = _distinct(f"{subject}: actual", pairs.actual)
    if isinstance(said_names[0], str) != isinstance(true_names[0], str):
        raise ShapeError(
            f"{subject} cannot compare the predicted {said_names[0]!r} with the actual "
            f"{true_names[0]!r}. Give both as names, or both as ids."
        )
    if padded and {"", -1} & set(said_names):
        raise ShapeError(f"{subject}: predicted holds the padding of classify. Pass lengths=.")
    names = sorted({*said_names, *true_names})
    return (
        names,
        _positions(subject, said_names, names)[said],
        _positions(subject, true_names, names)[true],
    )


def _distinct(subject: str, values: NDArray[Any]) -> tuple[list[Any], NDArray[np.intp]]:
    index: dict[Any, int] = {}
    positions = np.array([index.setdefault(each, len(index)) for each in values.tolist()])
    if all(isinstance(each, str) for each in index):
        return list(map(checks.plain, index)), positions
    for each in index:
        if not isinstance(each, numbers.Real) or not float(each).is_integer():
            raise ShapeError(
                f"{subject} expects whole ids throughout, or names throughout, got "
                f"{checks.describe(each)}. Turn scores into classes with classify."
            )
    return list(map(int, index)), positions


def _positions(subject: str, found: list[Any], known: Any) -> NDArray[np.intp]:
    index = {name: position for position, name in enumerate(known)}
    if len(index) < len(known):
        raise OptionError(f"{subject}: labels has a class twice. List each once.")
    for name in found:
        if name not in index:
            hint = checks.hint(name, map(str, known))
            raise ShapeError(f"{subject}: {name!r} is not among the classes. {hint}")
    return np.array([index[name] for name in found])
