"""Times bfloat16 beside float32, and measures what it loses."""

import contextlib
import functools
import itertools

import numpy as np
import timing
from epochs import dflow_epochs, turn
from workloads import CELLS, WORKLOADS

import dflow as d


def report(rounds: int) -> None:
    try:
        d.scope(precision="bfloat16").close()
    except d.SetupError as error:
        print(f"\n## bfloat16\n\nNot measured. {error}")
        return
    timing.heading("bfloat16", "workload", "cell", "inference", "training", "largest error")
    for work, cell in itertools.product(
        (WORKLOADS[name] for name in ("utterance", "forecast", "text", "lm")), CELLS
    ):
        x = np.stack(work.sequences()[: work.batch])
        outputs, calls, steps = [], {}, {}
        with contextlib.ExitStack() as scopes:
            for precision in ("float32", "bfloat16"):
                key = precision, timing.CORES
                network = scopes.enter_context(d.scope(precision=precision)).compile(
                    work.model(cell)
                )
                outputs.append(network(x))
                calls[key] = timing.repeating(functools.partial(network, x), work.batches)
                epochs = dflow_epochs(work, cell, precision=precision)
                steps[key] = turn(scopes.enter_context(epochs))
            gains = [
                timing.ratio(*timing.compete(each, rounds).values()) for each in (calls, steps)
            ]
        timing.row(work.name, cell, *gains, f"{abs(outputs[0] - outputs[1]).max():.1e}")
