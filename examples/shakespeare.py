"""Learns Shakespeare a character at a time, and then writes some."""

import argparse
import math
from collections import Counter
from itertools import pairwise
from pathlib import Path

import numpy as np
from toolz import pipe

import dflow as d

DATA = Path(__file__).parent / "data" / "tiny_shakespeare.txt"

# The text runs as this many strands side by side, and each update takes this many steps of them.
STRANDS, STEPS = 32, 64


def train(text: str, epochs: int, seed: int) -> d.Model:
    characters = d.vocabulary(list(text))
    network = pipe(
        d.tokens(characters),
        d.embedding(64),
        d.lstm(256),
        d.dense(len(characters)),
        d.labels(characters),
    )
    letters = np.array(list(text))
    return d.fit(
        d.init(network, seed=seed),
        np.array_split(letters[:-1], STRANDS),
        np.array_split(letters[1:], STRANDS),
        loss="cross_entropy",
        optimizer=d.adam(
            d.cosine_decay(8e-3, epochs * len(text) // (STRANDS * STEPS)), clip_norm=1.0
        ),
        epochs=epochs,
        batch_size=STRANDS,
        truncate=STEPS,
        seed=seed,
    )


def pair_baseline(known: str, held_out: str) -> float:
    """Nats per character when the one before is all that counts, with 1 added to every count."""
    pairs, singles = Counter(pairwise(known)), Counter(known[:-1])
    odds = ((pairs[a, b] + 1) / (singles[a] + len(singles)) for a, b in pairwise(held_out))
    return -sum(map(math.log, odds)) / (len(held_out) - 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()

    text = DATA.read_text("utf-8")
    known, held_out = text[: len(text) * 9 // 10], text[len(text) * 9 // 10 :]
    model = train(known, arguments.epochs, arguments.seed)

    written = d.generate(
        model, [list("ROMEO:")], max_steps=400, temperature=0.8, seed=arguments.seed
    )
    print("ROMEO:", *written.tokens[0], sep="")
    scores = d.predict(model, [list(held_out[:-1])])
    perplexity = d.perplexity(scores, [list(held_out[1:])], labels=model.labels)
    print(f"\nLast tenth: {math.log(perplexity):.4f} nats per character")
    print(f"Character-pair baseline: {pair_baseline(known, held_out):.4f}")


if __name__ == "__main__":
    main()
