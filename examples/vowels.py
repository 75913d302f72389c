"""Tells which of nine speakers said a pair of vowels, with a bidirectional LSTM."""

import tempfile
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from toolz import pipe

import dflow as d

DATA = Path(__file__).parent / "data"

NETWORK = pipe(d.sequence(12), d.lstm(64, direction="both"), d.abbreviate(), d.dense(9))

Recordings = list[NDArray[np.float64]]


def read(part: str) -> tuple[Recordings, NDArray[np.str_]]:
    """Each recording as `[frames, 12]`, and its speaker."""
    table = np.loadtxt(DATA / f"japanese_vowels_{part}.csv", delimiter=",", skiprows=1)
    starts = np.flatnonzero(table[:, 1] == 0)
    speakers = np.array([f"speaker {number:.0f}" for number in table[starts, 2]])
    return np.split(table[:, 3:], starts[1:]), speakers


def train(x: Recordings, y: NDArray[np.str_], seed: int, progress: bool | None) -> d.Model:
    return d.fit(
        d.init(NETWORK, seed=seed),
        x,
        y,
        loss="cross_entropy",
        optimizer=d.adam(3e-3, clip_norm=1.0),
        epochs=40,
        batch_size=27,
        seed=seed,
        progress=progress,
    )


def main() -> None:
    (x, y), (x_test, y_test) = read("train"), read("test")
    print(NETWORK, end="\n\n", flush=True)
    model = train(x, y, seed=0, progress=None)

    accuracy = np.mean(d.classify(model, x_test) == y_test)
    baseline = np.unique(y_test, return_counts=True)[1].max() / len(y_test)
    print(f"\nTest accuracy:           {accuracy:.1%} of {len(y_test)} recordings")
    print(f"Commonest-class baseline: {baseline:.1%}")

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "vowels.safetensors")
        d.save(model, path)
        np.testing.assert_array_equal(d.predict(d.load(path), x_test), d.predict(model, x_test))
    print("Saved, loaded, and predicted the same.")


if __name__ == "__main__":
    main()
