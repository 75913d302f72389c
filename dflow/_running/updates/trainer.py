"""A network being trained in a scope, where its weights and the optimizer's state stay."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dflow._base import checks
from dflow._base.arrays import Floats, adopt
from dflow._base.errors import OptionError, TrainingError
from dflow._jvm import bridge
from dflow._model.checkpoint import SLOTS
from dflow._model.freezing import parameters_named
from dflow._model.model import Model, Params, schema_of, with_schema
from dflow._running.compiled import Compiled
from dflow._running.objective.objective import Objective, Scored, Sums
from dflow._running.updates.optimizers import Optimizer, hyperparameters_of
from dflow._running.updates.schedules import rate_at

# The outcomes of a step, as Trainer.java numbers them.
_UPDATED = 0
_NOT_FINITE = {2: "loss", 3: "gradient"}

# For each of the optimizer's running averages, an array for each parameter.
Slots = tuple[Mapping[str, Floats], ...]


@dataclass(frozen=True)
class Updating:
    """The options that say how weights change. The seed is that of the dropout masks."""

    optimizer: Optimizer
    frozen: frozenset[str]
    seed: int

    @staticmethod
    def checked(model: Model, optimizer: object, frozen: object, seed: object) -> "Updating":
        rule = checks.instance("optimizer", optimizer, Optimizer, "Write adam(rate), for one.")
        names = parameters_named("frozen", model, [*checks.names("frozen", frozen), *model.frozen])
        if len(names) == len(model.params):
            raise OptionError(
                "There is nothing to train: the model has no parameter that is not frozen."
                + " To train what its source does not, use unfreeze(model)." * bool(model.frozen)
            )
        return Updating(rule, frozenset(names), checks.seed(seed))


class Trainer:
    """Makes the updates of `fit` and of a `Training`. `updates` and `slots` resume a run."""

    def __init__(
        self,
        network: Compiled,
        objective: Objective,
        updating: Updating,
        updates: int = 0,
        slots: Slots | None = None,
    ) -> None:
        self.network, self.objective, self.updates = network, objective, updates
        self.rate = 0.0  # The latest.
        self.trainable = [name for name in network.parameters if name not in updating.frozen]
        self._updating, optimizer, names = updating, updating.optimizer, network.parameters
        self._slot_count = len(SLOTS[optimizer.kind])
        averages: Iterable[Mapping[str, Floats]] = slots or [{}] * self._slot_count
        schema = replace(schema_of(network.model), frozen=sorted(updating.frozen))
        frame: list[Any] = [slot.get(name) for slot in averages for name in names]
        rule = bridge.call("optimizer", optimizer.kind, hyperparameters_of(optimizer))
        self._handle = bridge.call_with("train", frame, network.handle, rule, schema.to_json())

    def step(self, batch: Scored) -> Sums:
        """Makes one update, unless no target counts, and returns the sums from before it."""
        network, objective, sums = self.network, self.objective, self.objective.blank_sums()
        frame = [*objective.frame(network, batch, sums), *objective.results(network, batch)]
        self._update("step", frame, batch.feed.rows, objective.handle(network), self._updating.seed)
        return sums

    def gradient(self, batch: Scored) -> tuple[float, dict[str, Floats]]:
        """What the next step would find, with its dropout masks."""
        seed, frozen = self._updating.seed, self._updating.frozen
        return self.objective.gradient(
            self.network, batch, seed=seed, updates=self.updates, frozen=frozen
        )

    def apply(self, gradients: Mapping[str, Floats]) -> None:
        self._update("apply", [gradients.get(name) for name in self.network.parameters])

    def snapshot(self) -> tuple[Model, Slots]:
        """The weights, and the optimizer's running averages."""
        network = self.network
        groups = [network.blank_parameters() for _ in range(1 + self._slot_count)]
        frame = [array for group in groups for array in group.values()]
        bridge.call_with("snapshot", frame, self._handle, self._slot_count)
        if not all(np.isfinite(array).all() for array in frame):
            raise self.diverged("weight")
        params, *slots = (adopt(Params, group) for group in groups)
        schema = self.objective.described(schema_of(network.model))
        return with_schema(Model(network.model.blueprint, params), schema), tuple(slots)

    def diverged(self, what: str) -> TrainingError:
        own = " Check that the loss and its slope are finite for every prediction and target."
        advice = own * self.objective.has_function + self.network.graph.advice_on_nan
        return TrainingError(
            f"Training met a non-finite {what} (NaN or infinity) after {self.updates} updates. "
            f"Lower the learning rate, set clip_norm=, or scale the inputs and targets.{advice}"
        )

    def _update(self, method: str, frame: bridge.Frame, *options: object) -> None:
        self.rate = rate_at(self._updating.optimizer.rate, self.updates)
        outcome = int(
            bridge.call_with(method, frame, self._handle, *options, self.updates, self.rate)
        )
        if outcome in _NOT_FINITE:
            raise self.diverged(_NOT_FINITE[outcome])
        self.updates += outcome == _UPDATED
