"""Lets contenders take turns, and prints what they measured."""

import os
import statistics
import time
from collections.abc import Callable, Iterable, Mapping, Sequence

CORES = len(os.sched_getaffinity(0))
THREAD_COUNTS = sorted({1, max(1, CORES // 2), CORES})
WARM_UP_SECONDS = 1.5

# Does some work, and returns the seconds of each piece. It is told the number of the round.
Turn = Callable[[int], Iterable[float]]


def compete(
    turns: Mapping[tuple[str, int], Turn], rounds: int, warm_ups: int = 1
) -> dict[str, list[float]]:
    """Each contender's times at its best thread count. Turns are keyed by name and count."""
    for turn in turns.values():  # Caches fill, and the JVM compiles.
        end = time.perf_counter() + warm_ups * WARM_UP_SECONDS
        while time.perf_counter() < end:
            turn(-1)
    times: dict[tuple[str, int], list[float]] = {key: [] for key in turns}
    for number in range(rounds):
        for key, turn in turns.items():
            _wait_for_rest()
            times[key].extend(turn(number))
    return {
        name: min((times[key] for key in times if key[0] == name), key=statistics.median)
        for name, _ in times
    }


def repeating(function: Callable[[], object], calls: int) -> Turn:
    return lambda number: [timed(function) for _ in range(calls)]


def timed(function: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def _wait_for_rest() -> None:
    """Thread pools spin for a while after their work, and would slow the next contender."""
    for _ in range(100):
        before = time.process_time()
        time.sleep(0.01)
        if time.process_time() - before < 0.002:
            return


def spread(seconds: Sequence[float]) -> str:
    """The median in milliseconds, and half the distance between the quartiles."""
    low, middle, high = statistics.quantiles(seconds, method="inclusive")
    return f"{float(f'{1000 * middle:.3g}'):g} ±{(high - low) / 2 / middle:.0%}"


def ratio(theirs: Sequence[float], ours: Sequence[float]) -> float:
    return statistics.median(theirs) / statistics.median(ours)


def heading(title: str, *columns: str) -> None:
    print(f"\n## {title}\n")
    row(*columns)
    print("|---" * len(columns) + "|")


def row(*cells: object) -> None:
    texts = (f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in cells)
    print(f"| {' | '.join(texts)} |", flush=True)


def footing(ratios: Sequence[float]) -> None:
    if ratios:
        print(f"\nGeometric mean of the ratios: {statistics.geometric_mean(ratios):.2f}")
