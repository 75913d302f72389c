"""Tags words or entities with a bidirectional LSTM that also reads characters, and a CRF."""

import argparse
import math
from pathlib import Path

from tagger import Sentences, read
from toolz import pipe

import dflow as d

EPOCHS, BATCH_SIZE, RATE = 6, 32, 0.01


def network(sentences: Sentences, tags: list[str]) -> d.Blueprint:
    words = d.tokens(d.vocabulary(sentences))
    meaning = d.chain(d.word_feature("lower", sentences), d.embedding(64, word_dropout=0.4))
    spelling = d.chain(
        d.characters(sentences, min_count=2),
        d.within(d.embedding(32), d.lstm(32, direction="both"), d.abbreviate(), name="spelling"),
    )
    result: d.Blueprint = pipe(
        words,
        d.branch(meaning, spelling),
        d.dropout(0.3),
        d.lstm(100, direction="both"),
        d.dropout(0.3),
        d.dense(len(tags)),
        d.labels(tags),
        d.crf(constraints="bio" if marks_entities(tags) else None),
    )
    return result


def marks_entities(tags: list[str]) -> bool:
    return all(tag == "O" or tag[:2] in ("B-", "I-") for tag in tags)


def train(model: d.Model, x: Sentences, y: Sentences, epochs: int, seed: int) -> d.Model:
    rate = d.cosine_decay(RATE, epochs * math.ceil(len(x) / BATCH_SIZE))
    return d.fit(
        model,
        x,
        y,
        loss="crf",
        optimizer=d.adam(rate, clip_norm=1.0),
        epochs=epochs,
        batch_size=BATCH_SIZE,
        seed=seed,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", type=Path, help="CoNLL-U, or a word, a tab and a tag a line")
    parser.add_argument("test", type=Path)
    parser.add_argument("--save", type=Path, help="where to write the model, for Tag.java")
    parser.add_argument("--epochs", type=int, default=EPOCHS)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    (x, y), (x_test, y_test) = read(arguments.train), read(arguments.test)

    tags = d.vocabulary(y)
    model = d.init(network(x, tags), seed=arguments.seed)
    model = train(model, x, y, arguments.epochs, arguments.seed)
    if arguments.save:
        d.save(model, arguments.save)

    predicted = d.classify(model, x_test)
    print(f"Accuracy: {d.accuracy(predicted, y_test):.2%}")
    if marks_entities(tags):
        by_type = d.entity_scores(predicted, y_test, average=None)
        for name, scores in [*by_type.items(), ("Entities", d.entity_scores(predicted, y_test))]:
            precision, recall, f1 = scores
            print(f"{name}: F1 {f1:.2%}, precision {precision:.2%}, recall {recall:.2%}")


if __name__ == "__main__":
    main()
