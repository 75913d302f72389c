"""The figures of each epoch of a run, and which epoch was the best."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

Record = Mapping[str, float]


class History(tuple[Record, ...]):
    """Records that also know the best epoch, if the validation loss would name another."""

    best: int | None

    def __new__(cls, records: Iterable[Record], best: int | None = None) -> History:
        history = super().__new__(cls, records)
        history.best = None if best == _lowest_validation_loss(history) else best
        return history


def chosen_epoch(history: Sequence[Record]) -> int | None:
    """The best epoch, if the records alone do not show it."""
    return history.best if isinstance(history, History) else None


def best_epoch(history: Sequence[Record]) -> int | None:
    """Counted from 1, or None if no figure was watched."""
    return chosen_epoch(history) or _lowest_validation_loss(history)


def _lowest_validation_loss(history: Sequence[Record]) -> int | None:
    """Over the latest epochs that were validated."""
    first = len(history)
    while first and "validation_loss" in history[first - 1]:
        first -= 1
    epochs = range(first + 1, len(history) + 1)
    return min(epochs, key=lambda epoch: history[epoch - 1]["validation_loss"], default=None)
