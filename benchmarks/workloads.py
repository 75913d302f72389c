"""The shapes that are measured, with their data and models."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from toolz import pipe

import dflow as d

CELLS = ("lstm", "gru")
Sequences = list[Any]


@dataclass(frozen=True)
class Workload:
    """`batches` is how many different batches a contender goes through in its turn."""

    name: str
    layers: int
    steps: int
    batch: int
    inputs: int
    hidden: int
    batches: int
    ragged: bool = False

    @property
    def directions(self) -> int:
        return 2 if self.ragged else 1

    def sequences(self, seed: int = 0) -> Sequences:
        """Every batch's rows. Ragged lengths have a mean of about 17."""
        random = np.random.default_rng(seed)
        lengths = np.full(self.batch * self.batches, self.steps)
        if self.ragged:
            lengths = np.clip(random.gamma(2.0, 8.5, len(lengths)).round(), 1, self.steps)
        return [random.standard_normal((int(size), self.inputs), np.float32) for size in lengths]

    def model(self, cell: str, *head: d.Layer) -> d.Model:
        direction = "both" if self.ragged else "forward"
        stack = getattr(d, cell)(self.hidden, layers=self.layers, direction=direction, name="stack")
        return d.init(pipe(d.sequence(self.inputs), stack, *head))

    def operations(self, model: d.Model, training: bool) -> float:
        """The multiplications and additions in one batch's matrix products."""
        sizes = {name: array.size for name, array in model.params.items() if array.ndim == 2}
        weights = sum(sizes.values())
        if training:  # Each product has two more in the backward pass, but the data needs none.
            weights = 3 * weights - sum(sizes[name] for name in sizes if "weight_ih_l0" in name)
        return 2.0 * weights * sum(map(len, self.sequences())) / self.batches


# Sizes that are multiples of nothing, and that no tuning has looked at.
ODD = [
    Workload("odd step", 1, 1, 1, 23, 75, batches=500),
    Workload("odd utterance", 2, 131, 1, 39, 201, batches=5),
    Workload("odd forecast", 2, 77, 27, 11, 50, batches=10),
    Workload("odd text", 1, 61, 45, 99, 301, batches=3),
    Workload("odd ragged", 1, 60, 19, 51, 93, batches=10, ragged=True),
]

WORKLOADS = {
    work.name: work
    for work in (
        Workload("step", 1, 1, 1, 64, 128, batches=500),
        Workload("utterance", 3, 160, 1, 40, 256, batches=5),
        Workload("forecast", 2, 96, 32, 7, 64, batches=10),
        Workload("text", 2, 100, 64, 128, 256, batches=3),
        Workload("lm", 2, 35, 20, 650, 650, batches=3),
        Workload("ragged", 2, 60, 32, 100, 128, batches=10, ragged=True),
    )
}
