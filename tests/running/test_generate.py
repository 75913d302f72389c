"""Decoding, against running the whole network again for every token."""

import itertools

import numpy as np
import pytest
from support import assert_close, normal, random_model, reference
from toolz import pipe

import dflow as d

IDS, SOURCE, SITE = d.tokens(4), d.tokens(6, name="source"), d.vector(2, name="site")
ENCODED = pipe(SOURCE, d.embedding(3), d.gru(4))
EMBEDDED = d.embedding(4)(IDS)
NAMES = ["ab", "b", "c", "."]
WORDS = d.tokens(["c", "ab", "b"])


def luong(x, state):
    h = np.tanh(d.dense(4)(d.concat(x, state["h"])))
    h += d.attention(h, ENCODED, ENCODED) + d.pool("max")(ENCODED * h)
    return h, {"h": h}


def transformer(x, **options):
    x = x + d.attention(d.dense(4)(x), d.dense(4)(x), x, heads=2, causal=True, **options)
    return x + d.attention(x, ENCODED, d.dense(4)(ENCODED))


BODIES = {
    "recurrent": pipe(EMBEDDED, d.conv1d(5, 3), d.lstm(4, layers=2)),
    "last step": pipe(EMBEDDED, d.gru(4), d.abbreviate()),
    "final state": d.gru(4, initial=d.final_state(ENCODED))(d.concat(EMBEDDED, np.tanh(SITE))),
    "scan": d.scan(luong, state={"h": 4}, initial=d.abbreviate()(ENCODED))(EMBEDDED),
    "transformer": transformer(transformer(EMBEDDED)),
    "window": transformer(EMBEDDED, window=2),
}
DATA = {
    "x": [[1], [2, 0, 3], [3, 3], [0]],
    "source": [[1, 5, 2], [4], [], [0, 1, 2, 3, 4]],
    "site": normal(np.random.default_rng(0), 4, 2),
}


def case(name, random):
    model = random_model(d.dense(4)(BODIES[name]), random)
    return model, {key: DATA[key] for key in DATA if key in model.layers}


def next_scores(model, x, row, written):
    inputs = {key: [rows[row]] for key, rows in x.items()} | {"x": [[*x["x"][row], *written]]}
    (scores,), _ = reference.run(model.blueprint, model.params, inputs)
    return reference.log_softmax(np.atleast_2d(scores)[-1])


def plain_beam(model, x, row, steps, width, end, penalty=0):
    """With no width, it is brute force."""
    live, ended = [(0, ())], []
    for step in range(1, steps + 1):
        longer = [
            (score + more, (*path, token))
            for score, path in live
            for token, more in enumerate(next_scores(model, x, row, path))
        ]
        kept = sorted(longer, reverse=True)[:width]
        live = [each for each in kept if each[1][-1] != end and step < steps]
        ended += [each for each in kept if each not in live]
    score, path = max(ended, key=lambda each: each[0] / len(each[1]) ** penalty)
    return [token for token in path if token != end], score


def assert_found(found, expected):
    assert found.tokens == [tokens for tokens, _ in expected]
    assert_close(found.scores, [score for _, score in expected])


@pytest.mark.parametrize("name", BODIES)
@pytest.mark.parametrize(("beam", "end", "penalty"), [(1, None, 0), (1, 2, 0), (3, 2, 1)])
def test_greedy_and_beam_search(plan, random, name, beam, end, penalty):
    model, x = case(name, random)
    found = plan.compile(model).generate(x, max_steps=5, end=end, beam=beam, length_penalty=penalty)
    assert_found(found, [plain_beam(model, x, row, 5, beam, end, penalty) for row in range(4)])


@pytest.mark.parametrize(("end", "penalty"), [(None, 0), (1, 0), (1, 0.7)])
def test_a_wide_beam_is_brute_force(random, end, penalty):
    model, x = case("scan", random)
    found = d.generate(model, x, max_steps=4, end=end, beam=600, length_penalty=penalty)
    assert_found(found, [plain_beam(model, x, row, 4, None, end, penalty) for row in range(4)])


def test_labels_go_back_in_as_strings_with_their_features(random):
    spelled = pipe(WORDS, d.characters(NAMES), d.within(d.embedding(3), d.pool("sum")))
    net = pipe(d.concat(d.embedding(2)(WORDS), spelled), d.gru(8), d.dense(4), d.labels(NAMES))
    model, prompt = random_model(net, random), ["cab", "b"]
    (written,), (score,) = d.generate(model, [prompt], max_steps=9, temperature=2, seed=1)
    logs = reference.log_softmax(d.predict(model, [prompt + written])[0][1:-1])
    assert len(set(written)) > 2
    assert_close(score, logs[range(9), [NAMES.index(each) for each in written]].sum())
    assert d.generate(
        model, [prompt], max_steps=9, temperature=2, seed=1, end=written[3]
    ).tokens == [written[: written.index(written[3])]]


@pytest.mark.hardware
@pytest.mark.parametrize(("temperature", "top_k"), [(1, None), (0.5, None), (2, 2)])
def test_draws_follow_the_softmax(random, temperature, top_k):
    model, x = case("recurrent", random)

    def odds(*written):
        scores = next_scores(model, x, 0, written) / temperature
        scores[np.argsort(-scores)[top_k or 4 :]] = -np.inf
        return np.exp(reference.log_softmax(scores))

    drawn = d.generate(
        model, [[1]] * 8000, max_steps=2, temperature=temperature, top_k=top_k
    ).tokens
    for first, second in itertools.product(range(4), repeat=2):
        share = odds()[first] * odds(first)[second]
        assert abs(drawn.count([first, second]) - 8000 * share) <= 4 * (8000 * share) ** 0.5


def test_draws_depend_on_the_seed_and_the_row_alone(plan, random):
    network = plan.compile(case("recurrent", random)[0])

    def draw(rows, seed):
        return network.generate([[1]] * rows, max_steps=12, temperature=1, seed=seed, end=0).tokens

    assert draw(9, 5)[:2] == draw(2, 5) and draw(9, 5) != draw(9, 6)
    assert len(set(map(tuple, draw(9, 5)))) > 5 and draw(0, 5) == []


@pytest.mark.hardware
def test_memory_stays_flat(random):
    with d.scope() as scope:
        network = scope.compile(case("recurrent", random)[0])
        network.generate([[1]], max_steps=5)
        held = d.memory()
        assert len(network.generate([[1]], max_steps=5000).tokens[0]) == 5000
        assert d.memory() == held


def test_one_of_two_inputs_is_named(random):
    both = d.concat(EMBEDDED, d.abbreviate()(ENCODED))
    model = random_model(d.dense(4)(d.attention(EMBEDDED, ENCODED, ENCODED)), random)
    x = {key: DATA[key][:1] for key in ("x", "source")}
    with pytest.raises(d.ShapeError, match="'source' a token at a time: layer 'attention' reads"):
        d.generate(model, x, max_steps=2, feedback="source")
    ends = d.concat(d.abbreviate()(EMBEDDED), d.abbreviate()(ENCODED))
    model = random_model(d.dense(4)(ends), random)
    with pytest.raises(d.Error, match="any of the inputs"):
        d.generate(model, x, max_steps=2)
    assert_found(
        d.generate(model, x, max_steps=3, feedback="x"), [plain_beam(model, x, 0, 3, 1, None)]
    )
    assert len(d.generate(d.init(d.dense(4)(both)), x, max_steps=2).tokens[0]) == 2


PLAIN = d.dense(4)(EMBEDDED)


@pytest.mark.parametrize(
    ("blueprint", "options", "message"),
    [
        (PLAIN, {"max_steps": 100_001}, "max_steps must be a whole number from 1 to 100,000"),
        (PLAIN, {"beam": 10_001}, "beam must be a whole number from 1 to 10,000"),
        (PLAIN, {"beam": 2, "temperature": 1}, "either samples"),
        (PLAIN, {"top_k": 2}, "Also pass temperature"),
        (PLAIN, {"temperature": -1}, "temperature"),
        (PLAIN, {"end": 4}, "end must be a whole number from 0 to 3"),
        (PLAIN, {"end": "."}, "no label '.'.*Pass its id"),
        (PLAIN, {"feedback": "y"}, "feedback"),
        (PLAIN, {"x": [[1], []]}, "no token in row 1"),
        (PLAIN / 0, {}, "NaN or infinite in row 0"),
        (d.dense(5)(EMBEDDED), {}, "5 classes to input 'x', which takes only 4"),
        (d.activation("softmax")(PLAIN), {}, "raw scores"),
        (d.outputs(a=PLAIN, b=EMBEDDED), {}, "one output"),
        (d.gru(2, direction="both")(EMBEDDED), {}, "'gru' runs backward"),
        (d.attention(PLAIN, PLAIN, PLAIN), {}, "'attention' reads all of it"),
        (PLAIN - d.abbreviate()(PLAIN), {}, "spreads a summary"),
        (PLAIN + ENCODED, {"x": {"x": [[1]], "source": [[1]]}}, "joins it to another sequence"),
        (d.embedding(3)(WORDS), {"x": [["b"]]}, "no labels"),
        (d.dense(3)(d.sequence(1)), {"x": [[[1]]]}, "made by tokens"),
    ],
)
def test_refusals(blueprint, options, message):
    with pytest.raises(d.Error, match=message):
        d.generate(d.init(blueprint), **{"x": [[1]], "max_steps": 3, **options})
