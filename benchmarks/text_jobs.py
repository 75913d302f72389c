"""Fits the CRF tagger and the pronouncer of the examples, in dflow and in PyTorch.

Each is timed once for each seed, from strings to a trained model or to its answers, on all cores.
"""

import argparse
import importlib
import os
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import timing
import torch
import torch_jobs

import dflow as d

sys.path.append(str(Path(__file__).parents[1] / "examples"))
crf_tagger, pronounce = map(importlib.import_module, ("crf_tagger", "pronounce"))

FILES = {"treebank": ("ud_ewt_dev", "ud_ewt_test"), "WNUT-17": ("wnut17_train", "wnut17_test")}

# One library's seconds to fit, its seconds to answer, and its score in percent.
Outcome = tuple[float, float, float]


def _timed(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    start = time.perf_counter()
    return function(*arguments), time.perf_counter() - start


def _answers(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    runs = [_timed(function, *arguments) for _ in range(5)]
    return runs[0][0], statistics.median(seconds for _, seconds in runs)


def tagging(train: Path, test: Path, seed: int, epochs: int) -> tuple[Outcome, Outcome]:
    (x, y), (x_test, y_test) = crf_tagger.read(train), crf_tagger.read(test)
    start = d.init(crf_tagger.network(x, d.vocabulary(y)), seed)

    def score(said: Any) -> float:
        entities = crf_tagger.marks_entities(start.labels)
        return 100 * float(
            d.entity_scores(said, y_test).f1 if entities else d.accuracy(said, y_test)
        )

    model, fitting = _timed(crf_tagger.train, start, x, y, epochs, seed)
    said, answering = _answers(d.classify, model, x_test)
    if d.accuracy(torch_jobs.Tagger(model).classify(x_test), said) < 0.999:
        raise AssertionError("With the same weights, PyTorch tags otherwise.")
    peer = torch_jobs.Tagger(start)
    _, theirs = _timed(peer.fit, x, y, crf_tagger.BATCH_SIZE, crf_tagger.RATE, epochs, seed)
    peer_said, peer_answering = _answers(peer.classify, x_test)
    return (fitting, answering, score(said)), (theirs, peer_answering, score(peer_said))


def pronouncing(seed: int, epochs: int, count: int | None = None) -> tuple[Outcome, Outcome]:
    known, held_out = (entries[:count] for entries in pronounce.read())
    start, words = d.init(pronounce.network(known), seed), [word for word, _ in held_out]
    search = words, pronounce.BEAM, pronounce.MAX_STEPS
    model, fitting = _timed(pronounce.train, start, known, epochs, seed)
    said, answering = _answers(pronounce.pronounce, model, words)
    same = torch_jobs.Pronouncer(model).pronounce(*search)
    if statistics.mean(one == other for one, other in zip(same, said, strict=True)) < 0.995:
        raise AssertionError("With the same weights, PyTorch's search finds other paths.")
    peer = torch_jobs.Pronouncer(start)
    pairs = zip(*((word, way) for word, ways in known for way in ways), strict=True)
    _, theirs = _timed(peer.fit, *pairs, pronounce.BATCH_SIZE, pronounce.RATE, epochs, seed)
    peer_said, peer_answering = _answers(peer.pronounce, *search)
    own, other = (100 * pronounce.word_error(each, held_out) for each in (said, peer_said))
    return (fitting, answering, own), (theirs, peer_answering, other)


def _row(job: str, measure: str, outcomes: list[tuple[Outcome, Outcome]]) -> None:
    """The mean of each figure over the seeds, and each seed's score."""
    cells: list[object] = []
    for figure in range(2):
        own, theirs = (statistics.mean(each[side][figure] for each in outcomes) for side in (0, 1))
        cells += [f"{own:.3g}, {theirs:.3g}", theirs / own]
    for side in range(2):
        scores = [each[side][2] for each in outcomes]
        seeds = f" ({', '.join(f'{score:.1f}' for score in scores)})" * (len(scores) > 1)
        cells.append(f"{statistics.mean(scores):.2f}{seeds}")
    timing.row(job, *cells[:4], measure, *cells[4:])


def main() -> None:
    jobs = [*FILES, "CMUdict"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", nargs="+", choices=jobs, default=jobs)
    parser.add_argument("--seeds", type=int, default=3, help="of the tagger")
    options = parser.parse_args()
    torch.set_num_threads(timing.CORES)
    columns = "seconds to fit", "ratio", "seconds to answer", "ratio", "score", "dflow", "PyTorch"
    timing.heading("Tagging and pronouncing", "job", *columns)
    folder = os.environ.get("DFLOW_TEST_DATA")
    for job in options.jobs:
        if job == "CMUdict":
            _row(job, "word error", [pronouncing(0, pronounce.EPOCHS)])
        elif folder:
            train, test = (Path(folder, "data", f"{name}.tsv") for name in FILES[job])
            outcomes = [
                tagging(train, test, seed, crf_tagger.EPOCHS) for seed in range(options.seeds)
            ]
            _row(job, "accuracy" if job == "treebank" else "entity F1", outcomes)
        else:
            print(f"{job} is left out: DFLOW_TEST_DATA does not name the folder with its data.")


if __name__ == "__main__":
    main()
