"""Shows what a call loses when there are more threads than free cores."""

import contextlib
import functools
import subprocess
import sys

import numpy as np
import timing
from workloads import WORKLOADS

import dflow as d


def _beside_a_busy_process(turn: timing.Turn) -> timing.Turn:
    def crowded(number: int) -> list[float]:
        command = [sys.executable, "-c", "print(flush=True)\nwhile True: pass"]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            try:
                assert process.stdout is not None and process.stdout.readline()
                return list(turn(number))
            finally:
                process.kill()

    return crowded


def report(rounds: int) -> None:
    many = 4 * timing.CORES
    timing.heading("Crowded cores", "workload", "quiet", f"threads={many}", "beside a busy process")
    for work in (WORKLOADS[name] for name in ("step", "utterance", "forecast", "lm")):
        x = np.stack(work.sequences()[: work.batch])
        with contextlib.ExitStack() as scopes:
            turns = {}
            for name, threads in ("quiet", timing.CORES), ("many", many):
                network = scopes.enter_context(d.scope(threads=threads)).compile(work.model("lstm"))
                call = functools.partial(network, x)
                if work.steps == 1:
                    call = functools.partial(network.step, x[:, 0], network.step(x[:, 0])[1])
                turns[name, 0] = timing.repeating(call, 4 * work.batches)
            turns["busy", 0] = _beside_a_busy_process(turns["quiet", 0])
            quiet, *others = timing.compete(turns, rounds).values()
        # Means, since a few very slow calls are what spinning threads cause.
        slowdowns = (float(np.mean(times) / np.mean(quiet)) for times in others)
        timing.row(work.name, timing.spread(quiet), *slowdowns)
