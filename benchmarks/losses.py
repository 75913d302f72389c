"""Times a training step with a loss written as a function, beside the same loss by name."""

from functools import partial
from typing import Any

import numpy as np
import timing
from workloads import WORKLOADS

import dflow as d

WORK = WORKLOADS["forecast"]
LEVELS = np.array([0.1, 0.5, 0.9])
CLASSES = 10
TARGET = 1.1


def squared_error(prediction: Any, target: Any) -> Any:
    return (prediction - target) ** 2


def pinball(prediction: Any, target: Any) -> Any:
    error = target - prediction
    return np.mean(np.maximum(LEVELS * error, (LEVELS - 1) * error), axis=-1)


def cross_entropy(prediction: Any, target: Any) -> Any:
    shifted = prediction - np.max(prediction, axis=-1, keepdims=True)
    chosen = np.sum(shifted * np.equal(target, np.arange(CLASSES)), axis=-1)
    return np.log(np.sum(np.exp(shifted), axis=-1)) - chosen


def measure(named: Any, function: Any, width: int, y: Any, rounds: int) -> dict[str, list[float]]:
    model = WORK.model("lstm", d.dense(width))
    x = np.stack(WORK.sequences()[: WORK.batch])
    with d.scope() as scope:
        steps = {
            name: partial(scope.train(model, loss=loss).step, x, y)
            for name, loss in (("function", function), ("named", named))
        }
        own, built_in = ([step() for _ in range(3)] for step in steps.values())
        np.testing.assert_allclose(own, built_in, rtol=1e-4)
        turns = {
            (name, timing.CORES): timing.repeating(step, WORK.batches)
            for name, step in steps.items()
        }
        return timing.compete(turns, 4 * rounds)


def report(rounds: int) -> None:
    random, steps = np.random.default_rng(0), (WORK.batch, WORK.steps)
    values = random.standard_normal((*steps, WORK.inputs), np.float32)
    cases = {
        "mse": ("mse", squared_error, WORK.inputs, values),
        "quantile": (d.quantile(LEVELS), pinball, len(LEVELS), values[..., :1].copy()),
        "cross-entropy": (
            "cross_entropy",
            cross_entropy,
            CLASSES,
            random.integers(CLASSES, size=steps),
        ),
    }
    timing.heading("Own losses", "loss", "function", "named", "function over named", "at most")
    for name, case in cases.items():
        times = measure(*case, rounds)
        cost = timing.ratio(times["function"], times["named"])
        timing.row(name, *map(timing.spread, times.values()), cost, TARGET)
