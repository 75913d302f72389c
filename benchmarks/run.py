"""Runs the CPU benchmarks, and prints Markdown tables. Times are in milliseconds."""

import argparse
from collections.abc import Callable

import arithmetic
import crowding
import fitting
import inference
import int8
import losses
import peak
import peers
import precision
import scaling
import scan
import sequence_layers
import startup
import training
from workloads import ODD, WORKLOADS

import dflow as d
from dflow._running.scope import describe_device

BY_WORKLOAD = {"inference": inference.report, "training": training.report}
OTHERS: dict[str, Callable[[int], None]] = {
    "odd": lambda rounds: inference.report(ODD, rounds, "Inference at odd sizes"),
    "fitting": fitting.report,
    "startup": startup.report,
    "scaling": scaling.report,
    "precision": precision.report,
    "int8": int8.report,
    "scan": scan.report,
    "losses": losses.report,
    "arithmetic": arithmetic.report,
    "layers": sequence_layers.report,
    "crowding": crowding.report,
}


def main() -> None:
    parts = [*BY_WORKLOAD, *OTHERS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=WORKLOADS)
    parser.add_argument("--rounds", type=int, default=5, help="how many turns each contender gets")
    options = parser.parse_args()
    if options.rounds < 2:
        parser.error("--rounds must be at least 2, for the times to have a spread")
    with d.scope() as scope:
        print(f"{describe_device(scope)}; {peers.versions()}")
    print(f"The cores' peak is {peak.operations_per_second() / 1e9:.0f} GFLOPS.")
    for part in options.parts:
        if part in BY_WORKLOAD:
            BY_WORKLOAD[part]([WORKLOADS[name] for name in options.workloads], options.rounds)
        else:
            OTHERS[part](options.rounds)


if __name__ == "__main__":
    main()
