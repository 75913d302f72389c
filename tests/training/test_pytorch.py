"""Real PyTorch as the oracle for names, layers and optimizers."""

import numpy as np
import pytest
from support import assert_close, normal, run_python
from toolz import pipe

import dflow as d

pytestmark = pytest.mark.heavy

BLUEPRINT = pipe(
    d.tokens(11),
    d.embedding(5),
    d.conv1d(6, 4, dilation=3, padding="same", activation="gelu"),
    d.lstm(7, projection=4, layers=2, direction="both"),
    d.layer_norm(),
    d.gru(3),
    d.dense(4),
)


def twin(torch, path):
    """The same network in PyTorch, loaded straight from dflow's file."""
    from safetensors.torch import load_file

    nn = torch.nn
    module = nn.ModuleDict(
        {
            "embedding": nn.Embedding(11, 5),
            "conv1d": nn.Conv1d(5, 6, 4, dilation=3, padding="same"),
            "lstm": nn.LSTM(6, 7, 2, bidirectional=True, proj_size=4),
            "layer_norm": nn.LayerNorm(8),
            "gru": nn.GRU(8, 3),
            "dense": nn.Linear(3, 4),
        }
    )
    module.load_state_dict(load_file(path))
    module.double()

    def forward(ids):
        steps = nn.functional.gelu(module.conv1d(module.embedding(torch.tensor(ids)).T).T)
        return module.dense(module.gru(module.layer_norm(module.lstm(steps)[0]))[0])

    return module, forward


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("ours", "name", "settings"),
    [
        (d.sgd(0.1, momentum=0.9, clip_norm=0.2), "SGD", {"lr": 0.1, "momentum": 0.9}),
        (d.adam(0.01, clip_norm=0.2), "Adam", {"lr": 0.01}),
        (
            d.adamw(0.01, weight_decay=0.3, clip_norm=0.2),
            "AdamW",
            {"lr": 0.01, "weight_decay": 0.3},
        ),
    ],
)
def test_training_follows_pytorch(torch, random, tmp_path, ours, name, settings):
    x = [random.integers(11, size=length) for length in (3, 9, 1, 5, 6, 2)]
    y = [random.integers(-1, 4, size=len(row)) for row in x]
    weights = [1.0, 2.0, 0.5, 3.0]
    d.save(d.init(BLUEPRINT), tmp_path / "model")
    module, forward = twin(torch, tmp_path / "model")
    optimizer = getattr(torch.optim, name)(module.parameters(), **settings)
    criterion = torch.nn.CrossEntropyLoss(torch.tensor(weights).double(), ignore_index=-1)
    for rows in [slice(0, 2), slice(2, 4), slice(4, 6)] * 2:
        optimizer.zero_grad()
        scores = torch.cat([forward(ids) for ids in x[rows]])
        criterion(scores, torch.tensor(np.concatenate(y[rows]))).backward()
        torch.nn.utils.clip_grad_norm_(module.parameters(), 0.2)
        optimizer.step()
    trained = d.fit(
        d.init(BLUEPRINT),
        x,
        y,
        loss="cross_entropy",
        optimizer=ours,
        class_weights=weights,
        ignore=-1,
        epochs=2,
        batch_size=2,
        shuffle=False,
    )
    for key, value in d.Model(BLUEPRINT, module.state_dict()).params.items():
        assert_close(trained.params[key], value, 1e-4, key)


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        ("silu", "silu"),
        ("hard_sigmoid", "hardsigmoid"),
        ("leaky_relu",) * 2,
        ("elu",) * 2,
        ("softplus",) * 2,
    ],
)
def test_activations_mean_what_they_do_in_pytorch(torch, random, kind, name):
    x = 30 * normal(random, 50, 4) ** 3
    expected = getattr(torch.nn.functional, name)(torch.tensor(x)).numpy()
    actual = d.predict(d.init(d.activation(kind)(d.vector(4))), x)
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-6)


def test_pytorch_keeps_its_thread_count():
    output = run_python("""
        import torch
        torch.set_num_threads(3)
        d.predict(d.init(d.lstm(4)(d.sequence(2))), np.ones((2, 3, 2)), threads=1)
        print(torch.get_num_threads())
    """)
    assert output == "3\n"
