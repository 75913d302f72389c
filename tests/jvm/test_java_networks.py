"""Java tags, trains and decodes from the file and plain strings, and gets Python's answers."""

import jpype
import numpy as np
import pytest
from support import assert_close, normal, random_model
from support.java import java, loaded, sequences
from toolz import pipe

import dflow as d

TAGS = ["O", "B-PER", "I-PER"]
TEXTS = [["Zoë", "Müller-Lüdenscheidt", "😀"], ["", "a"], ["x"]]
WORDS = d.tokens(["a", "Zoë", "O"])
SPELLED = pipe(
    WORDS, d.characters(TEXTS, size=7), d.within(d.embedding(3), d.gru(4), d.abbreviate())
)
TAGGER = pipe(
    d.concat(d.embedding(2)(WORDS), SPELLED), d.dense(3), d.labels(TAGS), d.crf(constraints="bio")
)


def strings(rows):
    return java("Batch").tokens(jpype.JArray(jpype.JString, 2)(rows))


def lists(rows, kind=str):
    return [list(map(kind, row)) for row in rows]


@pytest.fixture
def compiled(scope, tmp_path):
    with java("Scope").cpu() as own:
        yield lambda model: own.compile(loaded(model, tmp_path / "model"))


def test_a_tagger(scope, compiled, random):
    model, y = random_model(TAGGER, random), [["B-PER", "I-PER", "O"], ["O", "B-PER"], ["O"]]
    network, x = compiled(model), java("java.util.Map").of("x", strings(TEXTS))
    assert lists(network.classify(strings(TEXTS)).toTokens()) == lists(d.classify(model, TEXTS))
    logs = np.array(network.predict(strings(TEXTS)).toFlat())
    assert_close(np.exp(logs), np.exp(np.vstack(d.predict(model, TEXTS))).ravel())
    loss, gradients = scope.compile(model).grad(TEXTS, y, loss="crf")
    found = network.grad(x, strings(y), java("Loss").crf(), 0)
    assert_close(found.loss(), loss)
    for name, slope in gradients.items():
        assert_close(np.array(found.get(name)), slope.ravel())
    y[1][1] = "I-PER"
    with pytest.raises(java("ShapeException"), match="'I-PER' after 'O' at row 1, step 1"):
        network.grad(x, strings(y), java("Loss").crf(), 0)
    with pytest.raises(java("ShapeException"), match="does not end in crf"):
        compiled(d.cut(model, "labels")).grad(x, strings(y), java("Loss").crf(), 0)


def test_attention_and_linear_recurrences_by_key(compiled, random):
    h = pipe(d.sequence(3), d.min_gru(4), d.lru(4), d.mamba(2))
    model, x = d.init(d.attention(h, h, h, 2, True, 3) * 100), normal(random, 2, 6, 3)
    network, expected = compiled(model), d.predict(model, x)
    assert_close(np.array(network.predict(sequences(x)).toSequences()), expected)
    streams = network.keyedStreams(9)
    for step, row in np.ndindex(6, 2):
        assert_close(np.array(streams.step(str(row), x[row, step])), expected[row, step])


def test_decoding(compiled, random):
    model = random_model(pipe(SPELLED, d.gru(6), d.dense(3), d.labels(TAGS)), random)
    network, decoding = compiled(model), java("Decoding")
    for way, options in [
        (decoding.greedy(7), {}),
        (
            decoding.beam(7, 3).lengthPenalty(1.5).end("O"),
            {"beam": 3, "length_penalty": 1.5, "end": "O"},
        ),
        (decoding.sampled(7, 2, 5).endId(1).feedback("x"), {"temperature": 2, "seed": 5, "end": 1}),
        (decoding.sampled(7, 2, 5).topK(2), {"temperature": 2, "top_k": 2, "seed": 5}),
    ]:
        found = network.generate(strings(TEXTS), way)
        tokens, scores = d.generate(model, TEXTS, max_steps=7, **options)
        assert lists(found.tokens().toTokens()) == tokens
        assert_close(list(found.scores()), scores)
    for wrong, message in [
        (lambda: decoding.greedy(0), "maxSteps"),
        (lambda: decoding.greedy(1).topK(2), "limits sampling"),
        (lambda: decoding.sampled(5, 1, 0).lengthPenalty(1), "belongs to a search"),
        (lambda: decoding.beam(5, 10_001), "10,000"),
        (lambda: decoding.sampled(5, np.nan, 0), "temperature"),
        (lambda: network.generate(strings(TEXTS), decoding.greedy(1).end(".")), "labels"),
        (lambda: network.generate(strings(TEXTS), decoding.greedy(1).endId(3)), "0 to 2"),
        (lambda: network.generate(strings(TEXTS), decoding.greedy(1).feedback("y")), "named 'y'"),
    ]:
        with pytest.raises(java("DflowException"), match=message):
            wrong()


def test_decoding_ids(compiled, random):
    model = random_model(pipe(d.tokens(5), d.embedding(4), d.gru(6), d.dense(5)), random)
    prompts = java("Batch").tokens(jpype.JArray(jpype.JInt, 2)([[1, 2], [4]]))
    found = compiled(model).generate(prompts, java("Decoding").greedy(4)).tokens().toTokenIds()
    assert lists(found, int) == d.generate(model, [[1, 2], [4]], max_steps=4).tokens
