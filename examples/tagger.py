"""Tags English words with their parts of speech: strings in, and tags out."""

import argparse
from collections import Counter
from pathlib import Path

from toolz import concat, groupby, partitionby, pipe

import dflow as d

Sentences = list[list[str]]


def read(path: Path) -> tuple[Sentences, Sentences]:
    """The words and the tags of a CoNLL-U file, or of one with a word, a tab and a tag a line."""
    lines = [line.rstrip().split("\t") for line in path.read_text("utf-8-sig").split("\n")]
    if path.suffix == ".conllu":  # Comments, multiword ranges and empty nodes are no words.
        lines = [line[1:4:2] or line for line in lines if line[0].isdigit() or not line[0]]
    for line in lines:
        if line != [""] and len(line) != 2:
            raise SystemExit(f"{path}: expected a word, a tab and a tag, got {line}.")
    sentences = [each for each in partitionby(len, lines) if len(each[0]) == 2]
    return (
        [[word for word, _ in sentence] for sentence in sentences],
        [[tag for _, tag in sentence] for sentence in sentences],
    )


def network(sentences: Sentences, tags: list[str]) -> d.Blueprint:
    """Features see the string itself, so they speak for words that training never saw."""
    words = d.tokens(d.vocabulary(sentences))
    features = d.concat(
        pipe(words, d.word_feature("lower", sentences), d.embedding(64, word_dropout=0.25)),
        pipe(
            words,
            d.word_feature("suffix", sentences, min_count=2),
            d.embedding(32, word_dropout=0.1),
        ),
        pipe(words, d.word_feature("suffix", sentences, size=2, min_count=2), d.embedding(16)),
        pipe(words, d.word_feature("shape", sentences, min_count=2), d.embedding(16)),
    )
    head = d.chain(
        d.dropout(0.3),
        d.lstm(100, direction="both"),
        d.dropout(0.3),
        d.dense(len(tags)),
        d.labels(tags),
    )
    return head(features)


def commonest_tags(words: Sentences, tags: Sentences, sentences: Sentences) -> Sentences:
    """The baseline: each word's commonest tag in training, and NOUN for a new word."""
    seen = groupby(0, zip(concat(words), concat(tags), strict=True))
    best = {word: Counter(pairs).most_common(1)[0][0][1] for word, pairs in seen.items()}
    return [[best.get(word, "NOUN") for word in sentence] for sentence in sentences]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", type=Path, help="such as en_ewt-ud-dev.conllu of UD_English-EWT")
    parser.add_argument("test", type=Path)
    parser.add_argument("--save", type=Path, help="where to write the model, for Tag.java")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    (x, y), (x_test, y_test) = read(arguments.train), read(arguments.test)

    model = d.fit(
        d.init(network(x, d.vocabulary(y)), seed=arguments.seed),
        x,
        y,
        loss="cross_entropy",
        optimizer=d.adam(d.cosine_decay(0.01, 20 * len(x) // 32), clip_norm=1.0),
        epochs=20,
        batch_size=32,
        seed=arguments.seed,
    )
    if arguments.save:
        d.save(model, arguments.save)

    predicted = d.classify(model, x_test)
    print(d.confusion_matrix(predicted, y_test), end="\n\n")
    print(f"Macro F1: {d.precision_recall_f1(predicted, y_test).f1:.1%}")
    print(f"Accuracy: {d.accuracy(predicted, y_test):.2%}")
    print(f"Commonest-tag baseline: {d.accuracy(commonest_tags(x, y, x_test), y_test):.2%}")


if __name__ == "__main__":
    main()
