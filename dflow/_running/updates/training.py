"""Training one batch at a time, for a loop of one's own."""

import threading
from collections.abc import Mapping
from typing import Any, NoReturn

from dflow._base import checks
from dflow._base.arrays import Floats, as_floats
from dflow._base.errors import ClosedError, OptionError, ShapeError
from dflow._model.model import Model
from dflow._running.inputs.names import check_keys
from dflow._running.objective.objective import Scored
from dflow._running.updates.trainer import Trainer


class Training:
    """A model being trained, whose weights and optimizer's state stay in a scope.

    Start one with `Scope.train`. In every method, `x`, `y`, `lengths` and `sample_weights` are one
    batch, with the shapes that `epochs` takes. Threads that share it take turns.

    >>> model = d.init(pipe(d.vector(1), d.dense(1)))
    >>> with d.scope() as scope:
    ...     training = scope.train(model, loss="mse", optimizer=d.sgd(0.1))
    ...     while training.step([[0], [1], [2]], [1, 3, 5]) > 1e-6:
    ...         pass
    ...     training.model().params["dense.weight"].round(1)
    array([[2.]], dtype=float32)
    """

    def __init__(self, trainer: Trainer) -> None:
        self._trainer = trainer
        self._lock = threading.RLock()
        self._closed = False

    @checks.public
    def step(self, x: Any, y: Any, *, lengths: Any = None, sample_weights: Any = None) -> float:
        """Makes one update from one `[batch, ...]`, and gives the loss from before it.

        A loss or a gradient that is not finite is a `TrainingError`, and changes no weight.

        >>> model = d.Model(d.dense(1)(d.vector(1)), {"dense.weight": [[0]], "dense.bias": [0]})
        >>> training = d.scope().train(model, loss="mse", optimizer=d.sgd(0.125))
        >>> training.step([[1]], [2]), training.step([[1]], [2])
        (4.0, 1.0)
        """
        with self._lock:
            sums = self._trainer.step(self._read(x, y, lengths, sample_weights))
        return self._trainer.objective.total(sums)

    @checks.public
    def grad(
        self, x: Any, y: Any, *, lengths: Any = None, sample_weights: Any = None
    ) -> tuple[float, dict[str, Floats]]:
        """The loss on one `[batch, ...]`, and its gradient by parameter name, with no update.

        Frozen parameters are left out. Dropout acts as it would in the next `step`.

        >>> model = d.Model(d.dense(1)(d.vector(1)), {"dense.weight": [[0]], "dense.bias": [0]})
        >>> d.scope().train(model, loss="mse", frozen="dense.weight").grad([[1]], [2])
        (4.0, {'dense.bias': array([-4.], dtype=float32)})
        """
        with self._lock:
            return self._trainer.gradient(self._read(x, y, lengths, sample_weights))

    @checks.public
    def apply(self, grads: Mapping[str, Any]) -> None:
        """Makes one update from a gradient for each parameter that is not frozen, in its shape.

        The optimizer clips them, if it has `clip_norm`. Those of frozen parameters are passed over.

        >>> model = d.Model(d.dense(1)(d.vector(1)), {"dense.weight": [[0]], "dense.bias": [0]})
        >>> training = d.scope().train(model, loss="mse", optimizer=d.sgd(0.5))
        >>> training.apply({"dense.weight": [[2]], "dense.bias": [-4]})
        >>> training.model().params["dense.bias"]
        array([2.], dtype=float32)
        """
        if not isinstance(grads, Mapping):
            fix = "grad gives a pair: write loss, grads = training.grad(x, y)."
            raise checks.refuse("apply: grads", "a dict of arrays by parameter name", grads, fix)
        params, arrays = self._trainer.network.model.params, {}
        check_keys("grads", "parameter", grads, params)
        for name in self._trainer.trainable:
            if name not in grads:
                raise ShapeError(f"grads lacks {name!r}. To leave a parameter alone, use frozen=.")
            arrays[name] = as_floats(f"grads[{name!r}]", grads[name])
            if arrays[name].shape != params[name].shape:
                raise ShapeError(
                    f"grads[{name!r}] expects shape {list(params[name].shape)}, "
                    f"got {list(arrays[name].shape)}."
                )
        with self._lock:
            self._need_open()
            self._trainer.apply(arrays)

    @checks.public
    def loss(self, x: Any, y: Any, *, lengths: Any = None, sample_weights: Any = None) -> float:
        """The loss of the current weights on one `[batch, ...]`, with no dropout and no update.

        >>> model = d.Model(d.dense(1)(d.vector(1)), {"dense.weight": [[0]], "dense.bias": [0]})
        >>> d.scope().train(model, loss="mae").loss([[1], [1]], [2, 3])
        2.5
        """
        objective = self._trainer.objective
        with self._lock:
            batch = self._read(x, y, lengths, sample_weights)
            return objective.total(objective.score(self._trainer.network, batch))

    def updates(self) -> int:
        """How many updates have been made. A step in which no target counts makes none.

        >>> training = d.scope().train(d.init(pipe(d.vector(1), d.dense(1))), loss="mse")
        >>> losses = training.step([[1]], [2]), training.step([[1]], [np.nan])
        >>> training.updates()
        1
        """
        return self._trainer.updates

    @checks.public
    def model(self) -> Model:
        """A copy of the current weights, which outlives the scope. It has no history.

        >>> model = d.init(pipe(d.vector(1), d.dense(1)))
        >>> d.scope().train(model, loss="mse").model() == model
        True
        """
        with self._lock:
            self._need_open()
            return self._trainer.snapshot()[0]

    def close(self) -> None:
        """Frees the weights before the scope does. Dropping the training does the same.

        >>> training = d.scope().train(d.init(pipe(d.vector(1), d.dense(1))), loss="mse")
        >>> training.close()
        >>> training
        <closed Training: 0 updates>
        """
        with self._lock:
            self._closed = True
            self._trainer.network.close()

    def _read(self, x: Any, y: Any, lengths: Any, sample_weights: Any) -> Scored:
        self._need_open()
        feed = self._trainer.network.reader.read(x, lengths)
        return Scored(feed, self._trainer.objective.read(feed, y, sample_weights))

    def _need_open(self) -> None:
        if self._closed:
            raise ClosedError("This training is closed. Take its model() before closing it.")

    def __enter__(self) -> "Training":
        self._need_open()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        raise OptionError("A training cannot be copied or pickled. Send its model() instead.")

    def __repr__(self) -> str:
        return f"<{'closed ' * self._closed}Training: {self.updates():,} updates>"
