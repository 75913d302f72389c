"""Seeded random expressions, which run on blueprints, NumPy's arrays and PyTorch's tensors."""

import math
from types import SimpleNamespace

import numpy as np
import scipy.special

import dflow as d

SPECIAL = {name: getattr(scipy.special, name) for name in ("expit", "erf", "gammaln")}
NUMPY = SimpleNamespace(**vars(np), **SPECIAL, shaped=np.reshape, detach=lambda x: x)
DFLOW = SimpleNamespace(
    **vars(np), **SPECIAL, shaped=lambda x, shape: d.reshape(shape)(x), detach=d.stop_gradient
)

# Each keeps its result modest, and its argument inside its domain.
UNARY = {
    "negative": lambda f, x: -x,
    "abs": lambda f, x: abs(x + 0.1),
    "exp": lambda f, x: f.exp(f.tanh(x)),
    "expm1": lambda f, x: f.expm1(f.sin(x)),
    "log": lambda f, x: f.log(f.square(x) + 0.5),
    "log1p": lambda f, x: f.log1p(f.expit(x)),
    "sqrt": lambda f, x: f.sqrt(1 + x**2),
    "cos": lambda f, x: f.cos(3 * x),
    "erf": lambda f, x: f.erf(x),
    "gammaln": lambda f, x: f.gammaln(2 * f.expit(x) + 0.2),
    "sign": lambda f, x: x * f.sign(x - 0.123),
    "powers": lambda f, x: f.tanh(x) ** 3 - (2 + f.cos(x)) ** -0.5 + (2 + f.sin(x)) ** 1.7,
    "exponent": lambda f, x: 2 ** f.tanh(x),
    "reciprocal": lambda f, x: 1 / (1.5 - f.tanh(x)) - (2 + f.sin(x)) ** -1,
    "clip": lambda f, x: f.clip(x, -0.41, 0.63) + f.clip(x, None, 0.17),
    "stop_gradient": lambda f, x: f.tanh(x) * f.detach(x),
}
BINARY = {
    "add": lambda f, x, y: x + y,
    "subtract": lambda f, x, y: x - 0.7 * y,
    "multiply": lambda f, x, y: x * f.tanh(y),
    "divide": lambda f, x, y: x / (1 + y * y),
    "power": lambda f, x, y: (1.5 + f.sin(x)) ** f.tanh(y),
    "logaddexp": lambda f, x, y: f.logaddexp(x, y),
    "maximum": lambda f, x, y: f.maximum(x, y + 0.01) - 0.3 * f.minimum(x - 0.02, y),
    "where": lambda f, x, y: f.where(x > 0.137, y, x),
    "comparisons": lambda f, x, y: x * (x < y + 0.11) + y * (x >= 0.21) + 1.0 * (y <= x - 0.31),
    "equal": lambda f, x, y: f.where(f.equal(f.sign(x - 0.05), f.sign(y - 0.07)), x, 2 * y),
}
AXES = ("reduce", "cumsum", "sort", "swapaxes", "index", "reshape", "join", "matmul")


def torch_functions():
    import torch

    def reduction(function):
        return lambda x, axis, keepdims: function(x, axis, keepdim=keepdims)

    same = "exp expm1 log log1p sqrt square sin cos tanh sign clip where logaddexp maximum minimum"
    return SimpleNamespace(
        **{name: getattr(torch, name) for name in f"{same} swapaxes".split()},
        **{name: getattr(torch.special, name) for name in SPECIAL},
        **{name: reduction(getattr(torch, name)) for name in ("sum", "mean")},
        max=reduction(torch.amax),
        min=reduction(torch.amin),
        equal=torch.eq,
        cumsum=lambda x, axis: torch.cumsum(x, axis),
        sort=lambda x, axis: torch.sort(x, dim=axis, stable=True).values,
        concatenate=lambda parts, axis: torch.cat(parts, axis),
        stack=lambda parts, axis: torch.stack(parts, axis),
        shaped=torch.reshape,
        detach=torch.Tensor.detach,
    )


class Expression:
    """A function of `x`, a sequence; `v`, a vector; and some parameters and constants.

    With `recurrent`, it is the step of a scan, whose state `h` has the shape of `x`.
    """

    def __init__(self, seed, recurrent=False):
        self.random, self.recurrent = np.random.default_rng([seed, recurrent]), recurrent
        self.used, self.leaves, self.steps, self.shapes = set(), {}, [], []
        shape = self.shape()
        self.inputs = {"x": shape, "v": self.broadcasting(shape)}
        for name, each in {**self.inputs, **({"h": shape} if recurrent else {})}.items():
            self.leaf(name, each, None)
        latest = self.apply(BINARY["multiply"], 0, 1)
        latest = self.apply(BINARY["subtract"], latest, 2) if recurrent else latest
        latest = self.memory = self.apply(BINARY["add"], latest, self.fixed(shape, "parameter"))
        for _ in range(self.random.integers(3, 9)):
            kind = self.pick(*UNARY, *BINARY, *BINARY, *AXES * 4)
            self.used.add(kind)
            latest = self.grow(kind, latest)
            if self.shapes[latest] == shape:
                self.memory = latest

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def shape(self):
        return tuple(self.random.integers(1, 6, self.pick(1, 1, 2, 2, 3)).tolist())

    def broadcasting(self, shape):
        kept = shape[self.random.integers(len(shape)) :]
        return tuple(self.pick(size, size, 1) for size in kept)

    def leaf(self, name, shape, value):
        self.leaves[name] = value
        self.steps.append(name)
        self.shapes.append(shape)
        return len(self.steps) - 1

    def fixed(self, shape, kind=None):
        name = f"{kind or self.pick('parameter', 'constant')}{len(self.steps)}"
        return self.leaf(name, shape, self.random.uniform(-1, 1, shape).astype(np.float32))

    def apply(self, function, *arguments):
        result = function(NUMPY, *(np.ones(self.shapes[at]) for at in arguments))
        self.steps.append((function, arguments))
        self.shapes.append(np.shape(result) or (1,))
        return len(self.steps) - 1

    def partner(self, shape, fits):
        earlier = [at for at, each in enumerate(self.shapes) if fits(each)]
        return self.pick(*earlier) if earlier and self.random.random() < 0.6 else self.fixed(shape)

    def grow(self, kind, x):
        shape = self.shapes[x]
        axis, other = (-int(each) for each in self.random.integers(1, len(shape) + 1, 2))
        if kind in UNARY:
            return self.apply(UNARY[kind], x)
        if kind in BINARY:
            y = self.partner(self.broadcasting(shape), lambda each: broadcasts(each, shape))
            return self.apply(BINARY[kind], *self.pick((x, y), (y, x)))
        if kind == "reduce":
            name, keep = self.pick("sum", "mean", "max", "min"), self.pick(True, False)
            axes = self.pick(axis, tuple({axis, other}))
            return self.apply(lambda f, a: getattr(f, name)(a, axis=axes, keepdims=keep), x)
        if kind in ("cumsum", "sort"):
            return self.apply(lambda f, a: getattr(f, kind)(a, axis=axis), x)
        if kind == "swapaxes":
            return self.apply(lambda f, a: f.swapaxes(a, axis, other), x)
        if kind == "index":
            start = int(self.random.integers(shape[axis]))
            item = self.pick(
                slice(start, None), slice(start + 1), slice(None, None, 2), start, None
            )
            index = (..., item, *[slice(None)] * (-axis - 1))
            return self.apply(lambda f, a: a[index], x)
        if kind == "reshape":
            sizes = self.pick((-1,), shape[::-1], (shape[-1], -1))
            return self.apply(lambda f, a: f.shaped(a, sizes), x)
        if kind == "join":
            name = "stack" if len(shape) < 4 and self.pick(True, False) else "concatenate"
            y = self.partner(shape, shape.__eq__)
            return self.apply(lambda f, a, b: getattr(f, name)([b, f.sin(a)], axis=axis), x, y)
        return self.matmul(x, shape)

    def matmul(self, x, shape):
        size, depth = int(self.random.integers(1, 6)), shape[-2:][0]
        if self.random.random() < 0.3:
            return self.apply(lambda f, a: f.tanh(a) @ f.cos(transposed(f, a)), x)
        if self.random.random() < 0.4:
            left = self.fixed(self.pick((depth,), (size, depth), (1, size, depth)))
            return self.apply(lambda f, a, b: a @ f.tanh(b), left, x)
        stack = self.broadcasting(shape[:-2] or (2,))
        right = self.pick((shape[-1],), *[(shape[-1], size)] * 2, (*stack, shape[-1], size))
        return self.apply(lambda f, a, b: a @ b, x, self.partner(right, right.__eq__))

    def evaluate(self, f, leaves):
        """The result and the next state, from a value for each leaf."""
        values = []
        for step in self.steps:
            if isinstance(step, str):
                values.append(leaves[step])
            else:
                value = step[0](f, *(values[at] for at in step[1]))
                values.append(value if value.shape else value[None])
        return values[-1], f.tanh(values[self.memory])

    def blueprint(self, direction="forward"):
        x, v = d.sequence(self.inputs["x"]), d.vector(self.inputs["v"], name="v")

        def step(x, state):
            leaves = {**self.leaves, "x": x, "v": v, **state}
            for name, value in self.leaves.items():
                if name.startswith("parameter"):
                    leaves[name] = d.parameter(value.shape, value, name=name)
            y, h = self.evaluate(DFLOW, leaves)
            return y, {"h": h}

        if self.recurrent:
            return d.scan(step, state={"h": x.shape}, direction=direction)(x)
        return step(x, {})[0]

    def data(self, lengths=(3, 0, 7, 1, 7)):
        x = [self.random.normal(size=(n, *self.inputs["x"])).astype(np.float32) for n in lengths]
        v = self.random.normal(size=(len(lengths), *self.inputs["v"])).astype(np.float32)
        return {"x": x, "v": v}

    def steps_of(self, f, leaves, x, v):
        """The outputs of one row, a step at a time."""
        outputs, h = [], 0 * x.sum(0)
        for step in x:
            y, h = self.evaluate(f, {**leaves, "x": step, "v": v, "h": h})
            outputs.append(y)
        return outputs

    def expected(self, data):
        rows = zip(data["x"], data["v"].astype(np.float64), strict=True)
        steps = [self.steps_of(NUMPY, self.leaves, x.astype(np.float64), v) for x, v in rows]
        return [np.reshape(each, (len(each), *self.shapes[-1])) for each in steps]


def transposed(f, a):
    return f.swapaxes(a, -1, -2) if len(a.shape) > 1 else a


def broadcasts(one, other):
    try:
        return math.prod(np.broadcast_shapes(one, other)) <= 200
    except ValueError:
        return False
