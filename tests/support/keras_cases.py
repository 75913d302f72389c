"""Keras models, and data for them. Each case takes the Keras to build with, 2 or 3."""

import numpy as np


def _sequential(shape, layers):
    return lambda K: K.Sequential([K.Input(shape), *layers(K.layers)])


def _steps(layers, steps=None):
    return _sequential((steps, 3), layers)


def _words(layers):
    return _sequential((None,), lambda L: [L.Embedding(9, 4, mask_zero=True), *layers(L)])


def _merging(mode, sequences):
    return _steps(lambda L: [L.Bidirectional(L.GRU(4, return_sequences=sequences), mode)])


def translator(K, mask=False):
    L, source, target = K.layers, K.Input((None,), name="source"), K.Input((None,), name="target")
    _, *state = L.LSTM(5, return_state=True)(L.Embedding(9, 4, mask_zero=mask)(source))
    words = L.Embedding(9, 3, mask_zero=mask)(target)
    y = L.LSTM(5, return_sequences=True)(words, initial_state=state)
    return K.Model([source, target], L.Dense(6, activation="softmax")(y))


def bridged(K):
    """Both directions' states, c included, are joined to start a decoder."""
    L, past, future = K.layers, K.Input((None, 3), name="past"), K.Input((None, 2), name="future")
    _, h, c, back_h, back_c = L.Bidirectional(L.LSTM(2, return_state=True))(past)
    state = [L.Concatenate()([h, back_h]), L.Dense(4)(L.Concatenate()([c, back_c]))]
    y = L.LSTM(4, return_sequences=True, return_state=True)(future, initial_state=state)
    return K.Model([past, future], y)


def siamese(K):
    L, left, right = K.layers, K.Input((None, 3), name="left"), K.Input((None, 3), name="right")
    encode = K.Sequential([K.Input((None, 3)), L.BatchNormalization(), L.GRU(4), L.Dense(3)])
    a, b, head = encode(left), encode(right), L.Dense(2)
    joined = [L.Subtract()([a, b]), L.Multiply()([a, b]), L.Average()([head(a), head(b)])]
    return K.Model([left, right], L.Concatenate()(joined))


def nested(K):
    L, inner, x = K.layers, K.Input((None, 3)), K.Input((None, 3), name="x")
    body = K.Model(inner, L.Add()([inner, L.SimpleRNN(3, return_sequences=True)(inner)]))
    sides = L.Bidirectional(L.LSTM(2, return_sequences=True), merge_mode=None)(body(body(x)))
    return K.Model(x, [L.Dense(2)(sides[0]), L.GlobalMaxPooling1D()(sides[1])])


def two_masks(K):
    L, words, x = K.layers, K.Input((None,), name="words"), K.Input((None, 3), name="x")
    joined = L.Concatenate()([L.Embedding(9, 4, mask_zero=True)(words), L.Masking()(x)])
    return K.Model([words, x], L.GRU(3, return_sequences=True)(joined))


def sliced(K):
    """Keras 3 only."""
    x = K.Input((None, 3), name="x")
    y = K.layers.RMSNormalization()(K.layers.GRU(4, return_sequences=True)(x))
    return K.Model(x, K.layers.Concatenate()([y[:, -1], y[:, 0, :]]))


CASES = {
    "gru": _steps(
        lambda L: [L.GRU(5, return_sequences=True), L.GRU(4, reset_after=False), L.Dense(2)]
    ),
    "no_bias": _steps(
        lambda L: [
            L.GRU(5, use_bias=False, return_sequences=True),
            L.LSTM(4, use_bias=False),
            L.Dense(2, use_bias=False),
        ]
    ),
    "hard_sigmoid": _steps(
        lambda L: [
            L.LSTM(5, recurrent_activation="hard_sigmoid", return_sequences=True),
            L.GRU(4, recurrent_activation="hard_sigmoid", return_sequences=True),
            L.GRU(3, "softsign", "hard_sigmoid", reset_after=False, return_sequences=True),
            L.Dense(2, activation="hard_sigmoid"),
        ]
    ),
    "backwards": _steps(
        lambda L: [
            L.LSTM(5, go_backwards=True, return_sequences=True),
            L.Bidirectional(
                L.GRU(2, go_backwards=True, return_sequences=True),
                backward_layer=L.GRU(2, return_sequences=True),
            ),
            L.SimpleRNN(4, activation="elu", go_backwards=True),
        ]
    ),
    **{
        f"merge_{mode}_{'all' if sequences else 'last'}": _merging(mode, sequences)
        for mode in ("concat", "sum", "mul", "ave")
        for sequences in (False, True)
    },
    "unlike_sides": _steps(
        lambda L: [L.Bidirectional(L.LSTM(4), backward_layer=L.GRU(4, go_backwards=True))]
    ),
    "cell": _steps(lambda L: [L.RNN(L.GRUCell(4), return_sequences=True), L.RNN(L.LSTMCell(2))]),
    "autoencoder": _steps(
        lambda L: [
            L.LSTM(4, dropout=0.3),
            L.Dropout(0.5),
            L.RepeatVector(5),
            L.GRU(3, return_sequences=True),
            L.TimeDistributed(L.Dense(2, activation="selu")),
            L.TimeDistributed(L.LayerNormalization()),
        ]
    ),
    "convolutions": _steps(
        lambda L: [
            L.Conv1D(5, 3, padding="causal", dilation_rate=2, activation="relu"),
            L.SpatialDropout1D(0.2),
            L.Conv1D(4, 4, padding="same", strides=2, activation="swish"),
            L.Conv1D(3, 2, use_bias=False),
            L.LeakyReLU(0.3),
            L.GlobalAveragePooling1D(),
        ]
    ),
    "rare_layers": _steps(
        lambda L: [
            L.Normalization(mean=[1, 2, 3], variance=[4, 5, 6], invert=True),
            L.GaussianNoise(0.5),
            L.Dense(4),
            L.Softmax(),
        ]
    ),
    "normalisations": _steps(
        lambda L: [
            L.Normalization(mean=[1, 2, 3], variance=[4, 5, 6]),
            L.BatchNormalization(),
            L.GRU(4, return_sequences=True),
            L.LayerNormalization(center=False),
            L.BatchNormalization(scale=False),
            L.ReLU(max_value=0.7, negative_slope=0.1),
            L.UnitNormalization(),
        ]
    ),
    "one_step": _steps(lambda L: [L.LSTM(4, return_sequences=True), L.Flatten(), L.Dense(2)], 1),
    "mask_zero": _words(
        lambda L: [
            L.GRU(4, return_sequences=True),
            L.Bidirectional(L.LSTM(3, return_sequences=True)),
            L.TimeDistributed(L.Dense(3)),
            L.SimpleRNN(2, go_backwards=True, return_sequences=True),
        ]
    ),
    "mask_both": _words(lambda L: [L.Dense(3), L.Bidirectional(L.GRU(3))]),
    "mask_mean": _words(lambda L: [L.GlobalAveragePooling1D(), L.Dense(2)]),
    "masking": _steps(lambda L: [L.Masking(), L.Bidirectional(L.GRU(4, return_sequences=True))]),
    "masking_value": _steps(lambda L: [L.Masking(-1.0), L.LSTM(4, go_backwards=True)]),
    "mask_scaled": _steps(lambda L: [L.Masking(), L.Normalization(mean=1, variance=2), L.GRU(2)]),
    "mask_rescaled": _steps(lambda L: [L.Masking(), L.Rescaling(2, 1), L.GRU(2)]),
    "translator": translator,
    "masked_translator": lambda K: translator(K, mask=True),
    "bridged": bridged,
    "siamese": siamese,
    "nested": nested,
    "sliced": sliced,
    "two_masks": two_masks,
}


def randomize(model):
    random = np.random.default_rng(1)
    for weight in model.weights:
        values = 0.5 * random.normal(size=weight.shape)
        weight.assign(abs(values) + 0.1 if "variance" in weight.name else values)
    return model


def sample(shapes):
    """Five rows for each input. Steps of 0 and of -1 lie at the start, in the middle and last."""
    random, arrays = np.random.default_rng(2), []
    for position, shape in enumerate(shapes):
        steps = shape[1] or 7
        if len(shape) == 2:
            x = random.integers(1, 9, (5, steps)).astype(np.float32)
        else:
            x = random.normal(size=(5, steps, shape[2])).astype(np.float32)
            x[0, 1 % steps, 1:] = 0
        if steps > 4:
            x[1, :2] = x[2, 2 + position : 4] = x[3, -3:] = 0
            x[4, ::3] = 0 if len(shape) == 2 else -1
        arrays.append(x)
    return arrays


def answers(model):
    """The sample for a model, and Keras's results for it."""
    x = sample([tuple(each.shape) for each in model.inputs])
    y = model.predict(x if len(x) > 1 else x[0], verbose=0)
    y = y if isinstance(y, list | tuple) else [y]
    return {
        **{f"x{at}": each for at, each in enumerate(x)},
        **{f"y{at}": each for at, each in enumerate(y)},
    }
