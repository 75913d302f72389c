"""Which classes are taken for which."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dflow._base.text import align


@dataclass(frozen=True, eq=False, repr=False)
class ConfusionMatrix:
    """What `confusion_matrix` gives. It prints as a table.

    labels: the classes.
    counts: `[classes, classes]`, with a row for each actual class and a column for each predicted.

    >>> d.confusion_matrix(["a", "a", "b"], ["a", "b", "b"]).counts.tolist()
    [[1, 0], [1, 1]]
    """

    labels: tuple[Any, ...]
    counts: NDArray[np.int64]

    def __repr__(self) -> str:
        names = [str(label) if str(label).isprintable() else repr(label) for label in self.labels]
        rows = [[name, *map(str, row)] for name, row in zip(names, self.counts, strict=True)]
        return "\n".join(align([["actual \\ predicted", *names], *rows], numbers=len(names)))
