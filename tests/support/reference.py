"""Every layer and loss in float64, one sequence at a time, from a blueprint's JSON alone."""

import itertools
import json
import math
import re
from functools import partial

import numpy as np


def float64(values):
    return np.array(values, np.float64)


def sigmoid(x):
    return (1 + np.tanh(x / 2)) / 2


def log_softmax(x):
    return x - np.logaddexp.reduce(x, axis=-1, keepdims=True)


def activate(kind, x, alpha=None):
    return {
        None: lambda: x,
        "relu": lambda: np.where(x > 0, x, (alpha or 0) * x),
        "leaky_relu": lambda: np.where(x > 0, x, (0.01 if alpha is None else alpha) * x),
        "elu": lambda: np.where(x > 0, x, (1 if alpha is None else alpha) * np.expm1(x)),
        "gelu": lambda: x * (1 + np.vectorize(math.erf, otypes=[float])(x / math.sqrt(2))) / 2,
        "silu": lambda: x * sigmoid(x),
        "tanh": lambda: np.tanh(x),
        "sigmoid": lambda: sigmoid(x),
        "hard_sigmoid": lambda: np.clip(x / 6 + 0.5, 0, 1),
        "softplus": lambda: np.logaddexp(0, x),
        "softmax": lambda: np.exp(log_softmax(x)),
        "log_softmax": lambda: log_softmax(x),
    }[kind]()


def lstm_cell(w, options, x, h, c):
    i, f, g, o = np.split(w("weight_ih") @ x + w("bias_ih") + w("weight_hh") @ h + w("bias_hh"), 4)
    see_i, see_f, see_o = w("weight_peephole") if options["peephole"] else (0, 0, 0)
    c = sigmoid(f + see_f * c) * c + sigmoid(i + see_i * c) * np.tanh(g)
    h = sigmoid(o + see_o * c) * np.tanh(c)
    return (w("weight_hr") @ h if options["projection"] else h), c


def gru_cell(w, options, x, h):
    x_r, x_z, x_n = np.split(w("weight_ih") @ x + w("bias_ih"), 3)
    h_r, h_z, h_n = np.split(w("weight_hh") @ h + w("bias_hh"), 3)
    r, z = sigmoid(x_r + h_r), sigmoid(x_z + h_z)
    if options["reset"] == "after":
        n = np.tanh(x_n + r * h_n)
    else:
        n = np.tanh(x_n + np.split(w("weight_hh") @ (r * h) + w("bias_hh"), 3)[2])
    return (z * h + (1 - z) * n,)


def rnn_cell(w, options, x, h):
    total = w("weight_ih") @ x + w("bias_ih") + w("weight_hh") @ h + w("bias_hh")
    return (activate(options["activation"], total, options["alpha"]),)


CELLS = {"lstm": lstm_cell, "gru": gru_cell, "rnn": rnn_cell}


def kept(seed, update, node, row, step, units, rate):
    """The dropout mask, as docs/architecture.md defines it."""
    key = 0
    for value in (seed, update, *map(ord, node), *np.ravel(row).tolist(), step):
        key = (key + (value + 1) * 0x9E3779B97F4A7C15) % 2**64
        key = (key ^ key >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        key = (key ^ key >> 27) * 0x94D049BB133111EB % 2**64
        key ^= key >> 31
    mask = []
    for unit in range(units):
        bits = (key + unit * 0x9E3779B9) % 2**32
        bits = (bits ^ bits >> 16) * 0x85EBCA6B % 2**32
        bits = (bits ^ bits >> 13 ^ key >> 32) * 0xC2B2AE35 % 2**32
        mask.append((bits ^ bits >> 16) >> 8 >= round(rate * 2**24))
    return np.array(mask)


def word_feature(kind, size, word):
    """For ASCII."""
    if kind == "case":
        letters = re.sub("[^A-Za-z]", "", word)
        patterns = {"none": "", "lower": "[a-z]+", "upper": "[A-Z]+", "title": "[A-Z]+[a-z]+"}
        return next((key for key in patterns if re.fullmatch(patterns[key], letters)), "mixed")
    if kind == "shape":
        for pattern, sign in ("[a-z]+", "x"), ("[A-Z]+", "X"), ("[0-9]+", "d"), (r"(.)\1+", r"\1"):
            word = re.sub(pattern, sign, word)
        return word
    return word.lower()[-size:] if kind == "suffix" else word.lower()[:size]


def all_paths(scores, transitions, start, end, forbidden=()):
    """Every path through a CRF, `[paths, time]`, and the score of each."""
    steps, tags = scores.shape
    moves = float64(np.vstack([transitions, start]))
    moves.flat[list(forbidden)] = -np.inf
    paths = np.array(list(itertools.product(range(tags), repeat=steps)), int)
    before = np.hstack([np.full((len(paths), 1), tags), paths])[:, :-1]
    along = float64(scores)[np.arange(steps), paths] + moves[before, paths]
    return paths, along.sum(1) + end[paths[:, -1:]].sum(1)


class Row:
    """One row's passage through a network. Sequences are [time, width], vectors [width]."""

    def __init__(self, nodes, params, inputs, state, row=0, noise=None, step=None, path="{}"):
        self.params, self.first, self.last = params, state, {}
        self.row, self.noise, self.step, self.path = row, noise, step, path
        self.inputs, self.values, self.backward = inputs, {}, {}
        for node in nodes:
            self.node, self.name, self.options = node, node["name"], node["options"]
            arguments = [self.values[name] for name in node["inputs"]]
            if not arguments:
                value = self.read(inputs[self.name])
            else:
                value = getattr(self, "stack" if node["kind"] in CELLS else node["kind"])(
                    *arguments
                )
            self.values[self.name] = value
        self.output = value

    def weight(self, suffix):
        return float64(self.params[f"{self.node.get('shares', self.name)}.{suffix}"])

    def directions(self, position=0):
        name = self.node["inputs"][position]
        return self.backward.get(name, np.zeros(self.values[name].shape[-1], bool))

    def keep_direction(self, value):
        self.backward[self.name] = self.directions()
        return value

    def places(self, time_axis):
        """The coordinates of a vector, or of each step of a sequence."""
        own = [*np.ravel(self.row).tolist(), *([] if self.step is None else [self.step])]
        if time_axis:
            return [(*own, step) for step in range(math.prod(time_axis))]
        return [own if self.step is not None else (*own, 0)]

    def start(self, key, zeros, sources):
        """A recurrent layer's first state."""
        starts, name = self.options.get("starts", ()), f"{self.name}.{key}"
        if starts and self.options["direction"] == "forward":
            self.last[f"{self.name}.initial.taken"] = np.ones((1, 1))
        if key in starts:
            initial = zeros + sources[starts.index(key)].reshape(-1, zeros.shape[1])
            taken = self.first.get(f"{self.name}.initial.taken", 1)
            return self.first.get(name, initial) if taken else initial
        if not starts and self.options.get("initial", bool(sources)):
            zeros = self.last.get(f"{self.node['inputs'][1]}.{key}", zeros)
        return self.first.get(name, zeros)

    def inner_params(self, suffix=""):
        owner = self.node.get("shares", self.name) + "."
        return {
            name.removeprefix(owner).removesuffix(suffix): value
            for name, value in self.params.items()
            if name.startswith(owner) and name.endswith(suffix)
        }

    def mask(self, name, shape, rate):
        if self.noise is None:
            return np.ones(shape, bool)
        name, places = self.path.format(name), self.places(shape[:-1])
        masks = [kept(*self.noise, name, at[:-1], at[-1], shape[-1], rate) for at in places]
        return np.array(masks, bool).reshape(shape)

    def drop(self, name, x, rate):
        return x if self.noise is None else x * self.mask(name, x.shape, rate) / (1 - rate)

    def read(self, data):
        words = self.options.get("vocabulary")
        if isinstance(words, list):
            find = np.vectorize(lambda word: words.index(word) + 1 if word in words else 0, [int])
            return find(data)
        return np.asarray(data, float if words is None else int)

    def stack(self, x, *sources):
        options, kind = self.options, self.node["kind"]
        sides = {"forward": [1], "backward": [-1]}.get(options["direction"], [1, -1])
        widths = {"h": options.get("projection") or options["width"]}
        widths |= {"c": options["width"]} if kind == "lstm" else {}
        depth = options["layers"] * len(sides)
        first = [self.start(key, np.zeros((depth, widths[key])), sources) for key in widths]
        last = []
        for layer in range(options["layers"]):
            x = self.drop(f"{self.name}/{layer}", x, options["dropout"]) if layer else x
            results = []
            for side, order in enumerate(sides):
                suffix = f"_l{layer}" + "_reverse" * side
                state = [entry[len(last)] for entry in first]
                y = np.zeros((len(x), widths["h"]))
                for step in range(len(x))[::order]:
                    state = CELLS[kind](
                        lambda part, suffix=suffix: self.weight(part + suffix),
                        options,
                        x[step],
                        *state,
                    )
                    y[step] = state[0]
                results.append(y)
                last.append(state)
            x = self.merge(results, sides)
        for key, entry in zip(widths, zip(*last, strict=True), strict=True):
            self.last[f"{self.name}.{key}"] = np.array(entry)
        return x

    def scan(self, x, *others):
        options = self.options
        skipped = options["initial"] + len(options.get("starts", ()))
        outer = {f"outer.{at}": value for at, value in enumerate(others[skipped:])}
        sides = {"forward": [1], "backward": [-1]}.get(options["direction"], [1, -1])
        results, last = [], []
        for side, order in enumerate(sides):
            suffix = "_reverse" * side
            params = self.inner_params(suffix)

            def step(x, state, time, params=params, suffix=suffix):
                inputs = {"x": x, **outer, **{f"state.{key}": state[key] for key in state}}
                place = (self.row, self.noise, time, self.path.format(f"{self.name}.{{}}{suffix}"))
                out = Row(options["step"]["nodes"], params, inputs, {}, *place).output
                return out["y"], {key: out[f"next.{key}"] for key in state}

            state = {
                key: self.start(key, np.zeros((len(sides), width)), others)[side]
                for key, width in options["state"].items()
            }
            y = np.zeros((len(x), len(step(x.sum(0), state, 0)[0])))
            for time, position in enumerate(range(len(x))[::order]):
                y[position], state = step(x[position], state, time)
            results.append(y)
            last.append(state)
        for key in options["state"]:
            self.last[f"{self.name}.{key}"] = np.array([state[key] for state in last])
        return self.merge(results, sides)

    def within(self, x, *others):
        """For a sequence of arrays or of words."""
        options, path = self.options, self.path.format(f"{self.name}.{{}}")
        outer = {f"outer.{at}": value for at, value in enumerate(others[options["lengths"] :])}

        def apply(array, place):
            nodes, inputs = options["step"]["nodes"], {"x": array, **outer}
            y = Row(nodes, self.inner_params(), inputs, {}, place, self.noise, None, path).output[
                "y"
            ]
            return np.pad(y, [(0, options["steps"] - len(y)), (0, 0)]) if options["steps"] else y

        if x.dtype.kind == "i":
            counts = (x >= 0).sum(1)
        else:
            counts = np.rint(others[0][:, 0]) if options["lengths"] else [x.shape[1]] * len(x)
        places = self.places((len(x),))
        rows = [apply(a[: int(n)], at) for a, n, at in zip(x, counts, places, strict=True)]
        return np.reshape(rows, (len(x), *apply(x.sum(0)[:0], 0).shape))

    def attention(self, query, keys, values):
        heads, window, earlier = self.options["heads"], self.options["window"], 0
        present = np.ones((len(keys), 1))
        if window and window > 1:
            parts, earlier = {"keys": keys, "values": values, "present": present}, window - 1
            for key, part in parts.items():
                past = self.first.get(f"{self.name}.{key}", np.zeros((earlier, part.shape[1])))
                parts[key] = np.vstack([past, part])
                self.last[f"{self.name}.{key}"] = parts[key][-earlier:]
            keys, values, present = parts.values()
        result = np.zeros((len(np.atleast_2d(query)), values.shape[1]))
        for step, asked in enumerate(np.atleast_2d(query)):
            age = step + earlier - np.arange(len(keys))
            seen = (present[:, 0] != 0) & (age < (window or np.inf))
            seen &= (age >= 0) | (not self.options["causal"])
            split = [np.split(each, heads, axis=-1) for each in (asked, keys[seen], values[seen])]
            result[step] = np.hstack(
                [
                    np.exp(log_softmax(k @ q / len(q) ** 0.5)) @ v
                    for q, k, v in zip(*split, strict=True)
                ]
            )
        return result if query.ndim == 2 else result[0]

    def crf(self, x):
        weights = map(self.weight, ("transitions", "start", "end"))
        paths, scores = all_paths(x, *weights, self.options["forbidden"] or ())
        totals = [
            [np.logaddexp.reduce(scores[at == tag]) for tag in range(x.shape[1])] for at in paths.T
        ]
        return np.reshape(totals, x.shape) - np.logaddexp.reduce(scores)

    def characters(self, _):
        size, words = self.options["size"], self.inputs[self.node["inputs"][0]]
        ids = np.full((len(words), size), -1)
        for row, word in zip(ids, words, strict=True):
            letters = list(word)
            while len(letters) > size:
                del letters[(size + 1) // 2]
            row[: len(letters)] = self.read(letters)
        return ids

    def reshape(self, x):
        """Of a vector."""
        return x.reshape(self.options["shape"])

    def elementwise(self, *parts):
        return getattr(np, self.options["function"])(*parts)

    def merge(self, results, sides):
        if self.options["direction"] == "sum":
            return sum(results)
        self.backward[self.name] = np.repeat(np.array(sides) < 0, results[0].shape[1])
        return np.hstack(results)

    def conv1d(self, x):
        kernel, stride, dilation = (self.options[key] for key in ("kernel", "stride", "dilation"))
        span = (kernel - 1) * dilation + 1
        if self.options["padding"] == "same":
            spare = max((math.ceil(len(x) / stride) - 1) * stride + span - len(x), 0)
            x = np.pad(x, [(spare // 2, spare - spare // 2), (0, 0)]) if len(x) else x
        elif self.options["padding"] == "causal" and span > 1:
            key = f"{self.name}.history"
            x = np.vstack([self.first.get(key, np.zeros((span - 1, x.shape[1]))), x])
            self.last[key] = x[1 - span :]
        windows = [x[at : at + span : dilation] for at in range(0, len(x) - span + 1, stride)]
        windows = np.reshape(windows, (-1, kernel, x.shape[1]))
        y = np.einsum("tki,oik->to", windows, self.weight("weight")) + self.weight("bias")
        return activate(self.options["activation"], y)

    def dense(self, x):
        return activate(
            self.options["activation"], x @ self.weight("weight").T + self.weight("bias")
        )

    def embedding(self, ids):
        mask = self.mask(self.name, (*ids.shape, 1), self.options["word_dropout"])
        return self.weight("weight")[ids * mask[..., 0]]

    def layer_norm(self, x):
        deviation = np.sqrt(x.var(-1, keepdims=True) + self.options["epsilon"])
        normal = (x - x.mean(-1, keepdims=True)) / deviation
        return normal * self.weight("weight") + self.weight("bias")

    def dropout(self, x):
        return self.keep_direction(self.drop(self.name, x, self.options["rate"]))

    def activation(self, x):
        return self.keep_direction(activate(self.options["kind"], x, self.options["alpha"]))

    def affine(self, x):
        return self.keep_direction(x * self.options["scale"] + self.options["shift"])

    def columns(self, x):
        chosen = slice(self.options["start"], self.options["stop"])
        self.backward[self.name] = self.directions()[chosen]
        return x[..., chosen]

    def labels(self, x):
        return x

    def abbreviate(self, x):
        return np.where(self.directions(), x[0], x[-1]) if len(x) else x.sum(0)

    def pool(self, x):
        if not len(x):
            return x.sum(0)
        summaries = {
            "mean": x.mean(0),
            "max": x.max(0),
            "sum": x.sum(0),
            "first": x[0],
            "last": x[-1],
        }
        return summaries[self.options["kind"]]

    def repeat(self, x):
        return np.tile(x, (self.options["steps"], 1))

    def unflatten(self, x):
        return x.reshape(self.options["steps"], -1)

    def word_feature(self, _):
        feature = partial(word_feature, self.options["kind"], self.options["size"])
        return self.read(np.vectorize(feature, [object])(self.inputs[self.node["inputs"][0]]))

    def reverse(self, x):
        return x[::-1]

    def concat(self, *parts):
        self.backward[self.name] = np.hstack([self.directions(at) for at in range(len(parts))])
        steps = max((part.shape[:-1] for part in parts), key=len)
        return np.concatenate([np.broadcast_to(p, (*steps, p.shape[-1])) for p in parts], axis=-1)

    def add(self, *parts):
        return sum(parts)

    def subtract(self, left, right):
        return left - right

    def multiply(self, *parts):
        return math.prod(parts)

    def outputs(self, *parts):
        return dict(zip(self.options["names"], parts, strict=True))


def run(blueprint, params, x, state=None, noise=None):
    """Each row's output, and the last state. `x` is a dict of lists; `noise` is (seed, update)."""
    rows = [
        Row(
            json.loads(blueprint.to_json())["nodes"],
            params,
            {name: data[row] for name, data in x.items()},
            {name: float64(entry[:, row]) for name, entry in (state or {}).items()},
            row,
            noise,
        )
        for row in range(len(next(iter(x.values()))))
    ]
    last = {name: np.stack([row.last[name] for row in rows], axis=1) for name in rows[0].last}
    return [row.output for row in rows], last


def losses(loss, scores, targets):
    """The loss of each target. `scores` and `targets` are [count, width]."""
    if loss == "cross_entropy":
        return -np.take_along_axis(log_softmax(scores), targets.astype(int), axis=1)
    if loss == "binary_cross_entropy":
        return targets * np.logaddexp(0, -scores) + (1 - targets) * np.logaddexp(0, scores)
    if not isinstance(loss, str):
        levels = np.array(loss.levels)
        short = targets[..., None] - scores.reshape(*targets.shape, len(levels))
        return np.maximum(levels * short, (levels - 1) * short).mean(-1)
    error = abs(scores - targets)
    return {"mse": error**2, "mae": error, "huber": np.where(error < 1, error**2 / 2, error - 0.5)}[
        loss
    ]
