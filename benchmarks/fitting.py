"""Times whole fits on real data, from NumPy arrays and strings to a trained model."""

import functools
import os
import re
import runpy
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import peers
import timing
import torch
from toolz import pipe
from torch.nn.utils import rnn

import dflow as d

RATE = 3e-3
WORD_DROPOUT = 0.25
FEATURES = {"word": 64, "suffix": 32, "shape": 8}


@dataclass(frozen=True)
class Job:
    """`x` has a list of rows for each input. `scores` runs PyTorch's modules on packed inputs."""

    name: str
    model: d.Model
    modules: Callable[[], dict[str, Any]]
    scores: Callable[..., Any]
    x: dict[str, list[Any]]
    y: list[Any]
    epochs: int
    batch_size: int


def vowels() -> Job:
    demo = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "vowels.py"))
    x, speakers = demo["read"]("train")

    def modules() -> dict[str, Any]:
        return {"lstm": torch.nn.LSTM(12, 64, bidirectional=True), "dense": torch.nn.Linear(128, 9)}

    def scores(module: Any, x: Any) -> Any:
        return module.dense(torch.cat(list(module.lstm(x)[1][0]), dim=1))

    y = list(np.unique(speakers, return_inverse=True)[1])
    rows = [np.float32(row) for row in x]
    return Job("Japanese Vowels", d.init(demo["NETWORK"]), modules, scores, {"x": rows}, y, 40, 27)


def tagger(file: Path) -> Job:
    """Embeddings of each word, its suffix and its shape, under a bidirectional LSTM of 100."""
    blocks = file.read_text(encoding="utf-8").strip().split("\n\n")
    words, tags = np.array([line.split("\t") for block in blocks for line in block.split("\n")]).T
    cuts = np.cumsum([block.count("\n") + 1 for block in blocks])[:-1]
    features = {
        "word": [word.lower() for word in words],
        "suffix": [word.lower()[-3:] for word in words],
        "shape": [re.sub(r"([A-Z]+)|([a-z]+)|(\d+)|.", _kind, word)[:4] for word in words],
    }
    ids = {name: 1 + np.unique(each, return_inverse=True)[1] for name, each in features.items()}
    sizes = {name: int(each.max()) + 1 for name, each in ids.items()}
    embedded = (
        d.embedding(width, word_dropout=WORD_DROPOUT * (name == "word"), name=f"{name}_table")(
            d.tokens(sizes[name], name=name)
        )
        for name, width in FEATURES.items()
    )
    model = d.init(pipe(d.concat(*embedded), d.lstm(100, direction="both"), d.dense(17)))

    def modules() -> dict[str, Any]:
        tables = {f"{name}_table": torch.nn.Embedding(sizes[name], FEATURES[name]) for name in ids}
        lstm = torch.nn.LSTM(sum(FEATURES.values()), 100, bidirectional=True)
        return {**tables, "lstm": lstm, "dense": torch.nn.Linear(200, 17)}

    def scores(module: Any, word: Any, suffix: Any, shape: Any) -> Any:
        known = word.data * (torch.rand(len(word.data)) >= WORD_DROPOUT)
        parts = module.word_table(known), module.suffix_table(suffix.data)
        joined = torch.cat([*parts, module.shape_table(shape.data)], dim=1)
        return module.dense(module.lstm(word._replace(data=joined))[0].data)

    x = {name: np.split(each, cuts) for name, each in ids.items()}
    y = np.split(np.unique(tags, return_inverse=True)[1], cuts)
    return Job("English tagger", model, modules, scores, x, y, 5, 32)


def _kind(match: re.Match[str]) -> str:
    return ".Xx9"[match.lastindex or 0]


def dflow_fit(job: Job, threads: int) -> float:
    """The last epoch's loss."""
    options = {"epochs": job.epochs, "batch_size": job.batch_size, "threads": threads}
    optimizer = d.adam(RATE, clip_norm=1.0)
    model = d.fit(
        job.model,
        job.x,
        job.y,
        loss="cross_entropy",
        optimizer=optimizer,
        progress=False,
        **options,
    )
    return model.history[-1]["loss"]


def torch_fit(job: Job, threads: int) -> float:
    """The same, with packed batches of similar length and the fused Adam."""
    torch.set_num_threads(threads)
    module = peers.with_weights(job.model, **job.modules())
    optimizer = torch.optim.Adam(module.parameters(), RATE, fused=True)
    *inputs, y = ([torch.as_tensor(row) for row in rows] for rows in (*job.x.values(), job.y))
    lengths, random = np.array(list(map(len, inputs[0]))), np.random.default_rng(0)
    for _ in range(job.epochs):
        total, count = 0.0, 0
        for rows in batches(lengths, job.batch_size, random):
            packed = (rnn.pack_sequence([each[row] for row in rows]) for each in inputs)
            chosen = [y[row] for row in rows]
            targets = rnn.pack_sequence(chosen).data if y[0].ndim else torch.stack(chosen)
            optimizer.zero_grad()
            loss = torch.nn.functional.cross_entropy(job.scores(module, *packed), targets)
            loss.backward()
            torch.nn.utils.clip_grad_norm_(module.parameters(), 1.0)
            optimizer.step()
            total, count = total + loss.item() * len(targets), count + len(targets)
    return total / count


def batches(lengths: Any, size: int, random: np.random.Generator) -> Iterator[list[int]]:
    """Rows of similar length, as dflow shuffles them, with the longest first."""
    order = np.argsort(lengths * random.lognormal(0, 0.5, len(lengths)))
    for start in random.permutation(range(0, len(order), size)):
        yield sorted(order[start : start + size], key=lambda row: -lengths[row])


def report(rounds: int) -> None:
    timing.heading("Whole fits", "job", "dflow", "PyTorch", "ratio", "last losses")
    folder = os.environ.get("DFLOW_TEST_DATA")
    for job in [vowels(), *([tagger(Path(folder, "data", "ud_ewt_dev.tsv"))] if folder else [])]:
        losses: dict[str, float] = {}

        def turn(name: str, fit: Any, job: Job, threads: int, number: int) -> list[float]:
            return [timing.timed(lambda: losses.update({name: fit(job, threads)}))]  # noqa: B023

        turns = {
            (name, threads): functools.partial(turn, name, fit, job, threads)
            for name, fit in {"dflow": dflow_fit, "PyTorch": torch_fit}.items()
            for threads in timing.THREAD_COUNTS
        }
        times = timing.compete(turns, max(2, rounds // 2))
        ratio = timing.ratio(times["PyTorch"], times["dflow"])
        shown = ", ".join(f"{loss:.2g}" for loss in losses.values())
        timing.row(job.name, *map(timing.spread, times.values()), ratio, shown)
    if not folder:
        print("\nThe tagger is left out: DFLOW_TEST_DATA does not name the folder with its data.")
