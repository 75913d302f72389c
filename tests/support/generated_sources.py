"""Seeded random PyTorch modules and Keras models, from the parts that the docs list."""

WIDTH = 4


def torch_module(random, torch):
    """From `[batch, time, 4]`. Its parts may be frozen, tied or without biases."""
    nn, functional = torch.nn, torch.nn.functional

    def flag():
        return bool(random.integers(2))

    def pick(*choices):
        return choices[random.integers(len(choices))]

    class Part(nn.Module):
        def __init__(self, function, inner=None):
            super().__init__()
            self.function, self.inner = function, inner

        def forward(self, x):
            return self.function(self.inner, x)

    def recurrent():
        both = flag()
        cell = pick(nn.RNN, nn.GRU, nn.LSTM)(
            WIDTH,
            WIDTH // (1 + both),
            pick(1, 2),
            bias=flag(),
            batch_first=True,
            bidirectional=both,
        )
        return Part(lambda cell, x: cell(x)[0], cell)

    def convolution():
        kernel, dilation = pick(1, 2, 3), pick(1, 2)
        layer, reach = (
            nn.Conv1d(WIDTH, WIDTH, kernel, dilation=dilation, bias=flag()),
            (kernel - 1) * dilation,
        )
        before = pick(reach, reach // 2, 1)
        return Part(
            lambda conv, x: conv(
                functional.pad(x.transpose(1, 2), (before, reach - before))
            ).transpose(1, 2),
            layer,
        )

    def attention():
        layer, causal = (
            nn.MultiheadAttention(WIDTH, pick(1, 2), bias=flag(), batch_first=True),
            flag(),
        )

        def attend(layer, x):
            mask = torch.ones(x.size(1), x.size(1)).triu(1).bool() if causal else None
            return layer(x, x, x, attn_mask=mask)[0]

        return Part(attend, layer)

    def loose():
        functions = (
            lambda p, x: x * p,
            lambda p, x: p.exp() - x,
            lambda p, x: torch.where(x > 0, x, x * p[None, None]),
            lambda p, x: x / (1 + p**2),
        )
        return Part(pick(*functions), nn.Parameter(torch.randn(pick(1, WIDTH))))

    def arithmetic():
        functions = (
            lambda _, x: x * torch.rsqrt(x.square().mean(-1, keepdim=True) + 0.1),
            lambda _, x: 2 ** x.sin() - x.cos() ** 2,
            lambda _, x: (x - x.amin(-1, keepdim=True)).log1p().cumsum(-1),
            lambda _, x: x / (x.var(-1, keepdim=True) + 1).sqrt(),
            lambda _, x: x.flip(1) * (x >= 0.1),
            lambda _, x: x - x.mean(1, keepdim=True),
            lambda _, x: x.softmax(1) + x,
            lambda _, x: x[:, :-1],
            lambda _, x: x if x.size(1) * 2 - 1 != 13 else -x,
        )
        return Part(pick(*functions))

    makers = (
        *(recurrent, convolution, attention, loose, arithmetic, arithmetic),
        lambda: nn.Linear(WIDTH, WIDTH, bias=flag()),
        lambda: nn.LayerNorm(WIDTH, 0.1, elementwise_affine=flag(), bias=flag()),
        lambda: nn.RMSNorm(WIDTH, 0.1),
        lambda: pick(nn.GELU, nn.Softsign, nn.Softplus, nn.Mish, nn.SELU, nn.Hardswish, nn.ReLU6)(),
        lambda: nn.TransformerEncoderLayer(WIDTH, 2, 6, 0, batch_first=True, norm_first=flag()),
    )
    first, last = nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, WIDTH)
    last.weight = pick(first.weight, last.weight)
    parts = [pick(*makers)().requires_grad_(random.random() < 0.8) for _ in range(3)]
    ends = (
        lambda _, x: x,
        lambda _, x: x[:, -1],
        lambda _, x: x.amax(1),
        lambda _, x: torch.bmm(x[..., :1].softmax(1).transpose(1, 2), x).squeeze(1),
    )
    return nn.Sequential(first, recurrent(), *parts, Part(pick(*ends)), last)


def keras_model(random, keras):
    layers = keras.layers

    def flag():
        return bool(random.integers(2))

    def pick(*choices):
        return choices[random.integers(len(choices))]

    def cell(width=WIDTH, **options):
        kind = pick(layers.SimpleRNN, layers.GRU, layers.LSTM)
        options |= {"reset_after": flag()} if kind is layers.GRU else {}
        return kind(
            width, pick("tanh", "softsign"), use_bias=flag(), return_sequences=True, **options
        )

    def two_ways():
        layer = layers.Bidirectional(cell(), merge_mode=pick("sum", "ave", "mul"))
        pick(layer.forward_layer, layer.backward_layer).trainable = flag()
        return layer

    def nested():
        one, other = (keras.Input((None, WIDTH), name=name) for name in "za")
        results = {
            "z": layers.Dense(WIDTH)(one),
            "a": cell()(other),
            "m": layers.Subtract()([one, other]),
        }
        inner = keras.Model(pick({"z": one, "a": other}, [one, other]), results)
        return lambda x: inner({"a": x, "z": layers.Dense(WIDTH)(x)})[pick(*results)]

    makers = (
        *(two_ways, nested, layers.Masking),
        lambda: cell(go_backwards=flag(), trainable=flag()),
        lambda: layers.Dense(WIDTH, pick(None, "gelu", "selu", "hard_sigmoid"), use_bias=flag()),
        lambda: layers.TimeDistributed(layers.Dense(WIDTH), trainable=flag()),
        lambda: layers.Conv1D(
            WIDTH, pick(1, 2, 3), padding=pick("same", "causal"), use_bias=flag()
        ),
        lambda: layers.LayerNormalization(epsilon=0.1, center=flag(), scale=flag()),
        lambda: lambda x: layers.Add()([x, cell()(x)]),
    )
    y = x = keras.Input((None, WIDTH))
    for _ in range(3):
        y = pick(*makers)()(y)
    y = pick(layers.Identity, layers.GlobalAveragePooling1D, layers.GlobalMaxPooling1D)()(y)
    return keras.Model(x, layers.Dense(2)(y))
