"""Random blueprints that draw on every kind of node, with lengths that fit them."""

import warnings
from dataclasses import dataclass

import numpy as np

import dflow as d
from dflow._blueprint.kinds import CHOICES
from dflow._layers.stepwise import ACTIVATIONS

POINTLESS = ".*(softmax over one column|dropout acts between)"
WORDS = ["a", "Catch-22", "NATO", "cat"]


@dataclass(frozen=True, eq=False)
class Value:
    """A blueprint, and each row's length if it is a sequence."""

    blueprint: d.Blueprint
    lengths: tuple[int, ...] | None = None
    # Whether it has seen a whole sequence, so that no stream can spread it over time.
    summary: bool = False

    @property
    def width(self):
        return self.blueprint.width


class RandomGraph:
    """`blueprint`, and the `lengths` of each input. A causal one can be stepped."""

    def __init__(self, random, causal=False):
        self.random, self.causal = random, causal
        self.rows = self.pick(1, 2, 3, 4, 7)
        self.lengths, self.values, self.read = {}, [], set()
        self.common = self.some_lengths()
        for number in range(self.pick(1, 1, 2, 3)):
            self.values.append(self.input(f"in{number}", causal and not number))
        with warnings.catch_warnings():  # What is pointless must still be right.
            warnings.filterwarnings("ignore", POINTLESS)
            self.grow()

    def grow(self):
        growths = [self.stepwise, self.join, self.timed, self.timed, self.sharing]
        for _ in range(self.random.integers(1, 8)):
            x = self.take(self.values[-1:] if self.chance(0.6) else self.values)
            self.values.append(self.pick(*growths)(x, self.values))
        ends = [each for each in self.values if each not in self.read or self.chance(0.1)]
        named = {f"out{number}": each.blueprint for number, each in enumerate(ends)}
        lone = len(ends) == 1 and self.chance(0.9)
        self.blueprint = ends[0].blueprint if lone else d.outputs(**named)

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def chance(self, share):
        return bool(self.random.random() < share)

    def take(self, values):
        value = self.pick(*values)
        self.read.add(value)
        return value

    def width(self):
        """Mostly small, and now and then just past a vector register."""
        return self.pick(9, 16, 17, 33) if self.chance(0.1) else self.pick(1, 2, 3, 4, 5)

    def rate(self):
        return self.pick(0.0, 0.25, 0.5)

    def some_lengths(self):
        most = self.pick(1, 3, 6, 10)
        if self.chance(0.25):
            return (most,) * self.rows
        return tuple(self.random.integers(most + 1, size=self.rows).tolist())

    def input(self, name, in_time):
        kind = self.pick(d.sequence, d.sequence, d.tokens, *[d.vector, d.category] * (not in_time))
        own = self.common if self.causal or self.chance(0.6) else self.some_lengths()
        self.lengths[name] = list(own)
        lengths = own if kind in (d.sequence, d.tokens) else None
        if kind in (d.sequence, d.vector):
            return Value(kind(self.width(), name=name), lengths)
        vocabulary = self.pick(1, 6, WORDS, WORDS)
        ids = [kind(vocabulary, name=name)]
        for _ in range(self.pick(0, 1, 2) if vocabulary is WORDS else 0):
            feature = self.pick(*CHOICES["feature"])
            size = self.pick(1, 3) if feature in ("prefix", "suffix") else None
            ids.append(d.word_feature(feature, [*WORDS[1:], "seen"], size=size)(ids[0]))
        used = ids[-1:] if self.chance(0.3) else ids
        parts = [d.embedding(self.width(), word_dropout=self.rate())(each) for each in used]
        return Value(d.concat(*parts) if parts[1:] else parts[0], lengths)

    def stepwise(self, x, _):
        start = self.random.integers(x.width)
        scale, shift = (self.random.uniform(-1.5, 1.5, self.pick(1, x.width)) for _ in range(2))
        kind = self.pick(*ACTIVATIONS)
        layer = self.pick(
            self.dense(self.width()),
            d.residual(self.dense(x.width)),
            d.activation(kind),
            d.activation(self.pick("leaky_relu", "elu"), alpha=0.3),
            d.affine(scale, shift),
            d.columns(start, self.random.integers(start, x.width) + 1),
            d.dropout(self.rate()),
            d.layer_norm(epsilon=self.pick(1e-5, 0.1)),
            d.labels([f"class {column}" for column in range(x.width)]),
        )
        return Value(layer(x.blueprint), x.lengths, x.summary)

    def dense(self, width):
        return d.dense(width, activation=self.pick(*ACTIVATIONS) if self.chance(0.6) else None)

    def join(self, x, values):
        join, parts = self.pick(d.concat, d.add, d.subtract, d.multiply), [x]
        for _ in range(1 if join is d.subtract else self.pick(0, 1, 1, 1, 2)):
            parts.append(self.take([each for each in values if self.joinable([*parts, each])]))
        blueprints = [
            each.blueprint
            if join is d.concat or each.width in (1, x.width)
            else self.dense(self.pick(1, x.width, x.width))(each.blueprint)
            for each in parts
        ]
        joined = join(*(blueprints[at] for at in self.random.permutation(len(parts))))
        lengths = next((each.lengths for each in parts if each.lengths), None)
        return Value(joined, lengths, any(each.summary for each in parts))

    def joinable(self, parts):
        lengths = {each.lengths for each in parts} - {None}
        spreads = lengths and any(each.summary for each in parts)
        return len(lengths) < 2 and not (self.causal and spreads)

    def timed(self, x, values):
        if x.lengths:
            choices = [self.recurrent] * 4 + [self.convolution, self.convolution, self.summarise]
            return self.pick(*choices, *[self.reverse] * (not self.causal))(x)
        if self.causal:
            return self.stepwise(x, values)
        steps = self.pick(1, 2, 3, 5)
        wide = d.dense(steps * self.width()) if x.width % steps else d.chain()
        layer = self.pick(d.repeat(steps), d.chain(wide, d.unflatten(steps)))
        return Value(layer(x.blueprint), (steps,) * self.rows)

    def summarise(self, x):
        pool = d.pool("last" if self.causal else self.pick(*CHOICES["pool"]))
        return Value(self.pick(d.abbreviate(), pool, pool)(x.blueprint), summary=True)

    def reverse(self, x):
        return Value(d.reverse()(x.blueprint), x.lengths)

    def convolution(self, x):
        kernel, dilation = self.pick(1, 2, 3, 4), self.pick(1, 1, 2, 3)
        stride = 1 if self.causal else self.pick(1, 1, 2, 3)
        padding = "causal" if self.causal else self.pick("causal", "same", "valid")
        options = {"stride": stride, "dilation": dilation, "padding": padding}
        layer = d.conv1d(self.width(), kernel, **options, activation=self.pick(None, "gelu", "elu"))
        lost = (kernel - 1) * dilation * (padding == "valid")
        lengths = tuple(len(range(0, length - lost, stride)) for length in x.lengths)
        return Value(layer(x.blueprint), lengths)

    def recurrent(self, x):
        make = self.pick(self.stack, self.stack, self.scan)()
        initial = None
        if not self.causal and self.chance(0.4):
            source = self.take([each for each in self.values if each.lengths])
            initial = d.final_state(make(None)(source.blueprint))
        y = Value(make(initial)(x.blueprint), x.lengths)
        return self.summarise(y) if self.chance(0.2) else y

    def direction(self):
        return "forward" if self.causal else self.pick("forward", "backward", "both", "sum")

    def stack(self):
        """A function from an initial state to a layer."""
        width = self.width()
        cell, options = self.pick(
            (d.lstm, {}),
            (d.lstm, {"projection": self.pick(None, self.width()), "peephole": self.chance(0.5)}),
            (d.gru, {"reset": "after"}),
            (d.gru, {"reset": "before"}),
            (d.rnn, {"activation": self.pick("tanh", "sigmoid")}),
            (d.rnn, {"activation": "relu", "alpha": self.pick(0.0, 0.2)}),
        )
        options |= {"layers": self.pick(1, 1, 2, 3), "direction": self.direction()}
        options |= {"dropout": self.rate()}
        return lambda initial: cell(width, **options, initial=initial)

    def scan(self, outside=True):
        widths = {key: self.width() for key in self.pick("h", "h", "hc", "amz")}
        usable = [v for v in self.values if not v.lengths and not (self.causal and v.summary)]
        outer = [self.pick(*usable)] if outside and usable else []
        seed, direction = self.random.integers(2**32), self.direction()

        def step(x, state):
            # Every application must build the same step, or sharing would not hold.
            main, self.random = self.random, np.random.default_rng(seed)
            values = [Value(each) for each in (x, *state.values())]
            values += [Value(each.blueprint) for each in outer]
            for _ in range(self.random.integers(6)):
                values.append(self.pick(self.stepwise, self.join)(self.pick(*values), values))
            following = {key: self.entry(values, width) for key, width in widths.items()}
            y = self.pick(self.pick(*values).blueprint, *following.values())
            self.random = main
            return y, following

        return lambda initial: d.scan(step, state=widths, direction=direction, initial=initial)

    def entry(self, values, width):
        value = self.pick(*values).blueprint
        if value.width == width and self.chance(0.7):
            # A state that is multiplied by itself at every step soon overflows.
            return d.activation("tanh")(value) if "multiply" in value.to_json() else value
        both = d.concat(value, self.pick(*values).blueprint)
        return d.dense(width, activation=self.pick("tanh", "sigmoid"))(both)

    def sharing(self, x, values):
        """One layer's parameters, on x and on something else of its width."""
        layers = [self.dense(self.width()), d.chain(d.layer_norm(epsilon=0.1), d.dense(2))]
        if x.lengths:
            layers += [self.stack()(None), self.scan(outside=False)(None), d.conv1d(3, 2)]
        layer = d.shared(self.pick(*layers))
        other = self.take([each for each in values if bool(each.lengths) >= bool(x.lengths)])
        fitted = other.blueprint if other.width == x.width else d.dense(x.width)(other.blueprint)
        values.append(Value(layer(fitted), other.lengths, other.summary))
        return Value(layer(x.blueprint), x.lengths, x.summary)
