"""Which epoch is the best, and when a run ends."""

import math
from dataclasses import dataclass

from dflow._base import checks
from dflow._base.errors import OptionError
from dflow._model.history import Record

VALIDATION = "validation_"
DEFAULT_MONITOR = "validation_loss"


@dataclass(frozen=True)
class Monitor:
    """The key of the history that is watched, and whether higher is better."""

    key: str = DEFAULT_MONITOR
    maximize: bool = False

    @staticmethod
    def checked(key: object, maximize: object, keys: list[str]) -> "Monitor":
        """`keys` are the figures that the run will record."""
        name = DEFAULT_MONITOR if key is None else checks.name("monitor", key)
        if key is not None and name not in keys:
            fix = checks.hint(VALIDATION + name if VALIDATION + name in keys else name, keys)
            if DEFAULT_MONITOR not in keys:
                fix += " For figures on held-out data, pass validation=."
            elif name.removeprefix(VALIDATION) != name or VALIDATION + name not in keys:
                fix += " A metric must also be listed in metrics=."
            raise OptionError(f"monitor: the history will have no {name!r}. {fix}")
        rises = name.removeprefix(VALIDATION).rpartition(".")[2] in ("accuracy", "entity_f1")
        return Monitor(name, checks.flag("maximize", maximize) or rises)

    def prefers(self, record: Record, best: Record) -> bool:
        """Whether the record is strictly better. NaN is worse than any number."""
        return self._rank(record) < self._rank(best)

    def _rank(self, record: Record) -> tuple[bool, float]:
        value = record.get(self.key, math.nan)
        return (True, 0) if math.isnan(value) else (False, -value if self.maximize else value)


@dataclass(frozen=True)
class Stopping:
    """The options that end a run. None is no limit."""

    epochs: int | None
    patience: int | None
    monitor: Monitor

    def reached(self, done: int, best: int | None) -> bool:
        """Whether to stop after so many epochs, given the best of them."""
        if self.epochs is not None and done >= self.epochs:
            return True
        return self.patience is not None and best is not None and done - best >= self.patience
