"""Attention, the CRF and the linear recurrences have the values and gradients of their peers."""

import numpy as np
import pytest
from support import assert_close, normal, random_model
from toolz import pipe

import dflow as d

pytestmark = pytest.mark.heavy


def tracked(torch, arrays):
    return {
        key: torch.tensor(each, dtype=torch.float64, requires_grad=True)
        for key, each in arrays.items()
    }


def assert_agrees(scope, torch, model, x, forward, random, params=None):
    """`forward` takes the parameters, and one row of each input by keyword."""
    y, _, pullback = scope.compile(model).vjp(x)
    d_y = [normal(random, *row.shape) for row in y]
    gradients, params = pullback(d_y), params or tracked(torch, model.params)
    for row, slope in enumerate(d_y):
        inputs = tracked(torch, {name: rows[row] for name, rows in x.items()})
        expected = forward(params, **inputs)
        assert_close(y[row], expected.detach())
        expected.backward(torch.tensor(slope))
        for name, each in inputs.items():
            assert_close(gradients.inputs[name][row], each.grad, what=name)
    for name, each in params.items():
        assert_close(gradients.params[name], each.grad, what=name)


def rows(random, width, lengths=(70, 1, 9, 130)):
    return [normal(random, length, width) for length in lengths]


@pytest.mark.parametrize(("causal", "window"), [(False, None), (True, None), (True, 20)])
def test_attention(scope, torch, random, causal, window):
    memory = (70, 1, 9, 130) if window else (5, 8, 300, 100)
    x = {"q": rows(random, 36), "k": rows(random, 36, memory), "v": rows(random, 21, memory)}
    inputs = (d.sequence(x[name][0].shape[1], name=name) for name in x)

    def forward(_, q, k, v):
        heads = (each.unflatten(1, (3, -1)).transpose(0, 1) for each in (q, k, v))
        mask = torch.ones(len(q), len(k), dtype=bool).tril().triu(1 - window) if window else None
        attend = torch.nn.functional.scaled_dot_product_attention
        return attend(*heads, mask, is_causal=causal and not window).transpose(0, 1).flatten(1)

    assert_agrees(scope, torch, d.init(d.attention(*inputs, 3, causal, window)), x, forward, random)


def test_a_scan_that_attends(scope, torch, random):
    memory = d.sequence(6, name="memory")

    def step(x, state):
        h = np.tanh(x + d.dense(6, bias=False)(d.attention(state["h"], memory, memory)))
        return h, {"h": h}

    def forward(w, x, memory):
        states = [memory.mean(0)]
        for now in x:
            context = (memory @ states[-1] / 6**0.5).softmax(0) @ memory
            states.append((now + w["scan.dense.weight"] @ context).tanh())
        return torch.stack(states[1:])

    net = d.scan(step, state={"h": 6}, initial=d.pool("mean")(memory))(d.sequence(6))
    x = {"x": rows(random, 6, (12, 1, 5)), "memory": rows(random, 6, (3, 8, 20))}
    assert_agrees(scope, torch, random_model(net, random), x, forward, random)


def test_within(scope, torch, random):
    model = random_model(pipe(d.sequence((5, 3)), d.within(d.gru(4), d.abbreviate())), random)
    gru = torch.nn.GRU(3, 4, batch_first=True).double()

    def forward(w, x):
        own = {name.removeprefix("within.gru."): each for name, each in w.items()}
        return torch.func.functional_call(gru, own, x)[1][0]

    x = {"x": [normal(random, length, 5, 3) for length in (4, 1, 7)]}
    assert_agrees(scope, torch, model, x, forward, random)


def test_the_crf_of_pytorch_crf(scope, torch, random):
    from torchcrf import CRF

    model, peer = random_model(d.crf()(d.sequence(19)), random), CRF(19, batch_first=True).double()
    names = {
        "crf.transitions": "transitions",
        "crf.start": "start_transitions",
        "crf.end": "end_transitions",
    }
    peer.load_state_dict({names[name]: torch.tensor(each) for name, each in model.params.items()})
    x, y, lengths = (
        normal(random, 4, 40, 19),
        random.integers(19, size=(4, 40)),
        np.array([40, 1, 7, 22]),
    )
    scores, mask = torch.tensor(x).double(), torch.tensor(np.arange(40) < lengths[:, None])
    expected = -peer(scores, torch.tensor(y), mask, reduction="token_mean")
    expected.backward()
    network = scope.compile(model)
    loss, gradients = network.grad(x, y, lengths=lengths, loss="crf")
    assert_close(loss, expected.item())
    for name, theirs in names.items():
        assert_close(gradients[name], getattr(peer, theirs).grad)
    best = network.classify(x, lengths)
    assert [row[row >= 0].tolist() for row in best] == peer.decode(scores, mask)


def test_min_gru(scope, torch, random):
    def forward(w, x):
        z, candidate = (
            torch.nn.functional.linear(
                x, w[f"min_gru.scan.{key}.weight"], w[f"min_gru.scan.{key}.bias"]
            )
            for key in ("gate", "candidate")
        )
        states = [0]
        for gate, new in zip(z.sigmoid(), candidate, strict=True):
            states.append((1 - gate) * states[-1] + gate * new)
        return torch.stack(states[1:])

    model = random_model(d.min_gru(21)(d.sequence(5)), random)
    assert_agrees(scope, torch, model, {"x": rows(random, 5)}, forward, random)


def test_lru(scope, torch, random):
    def forward(w, x):
        rate = torch.complex(-w["lru.nu_log"].exp(), w["lru.theta_log"].exp()).exp()
        b, c = (
            torch.complex(*(w[f"lru.scan.{key}_{part}.weight"] for part in ("real", "imag")))
            for key in "BC"
        )
        states = [0]
        for u in x.cdouble() @ b.T:
            states.append(rate * states[-1] + w["lru.gamma_log"].exp() * u)
        return (torch.stack(states[1:]) @ c.T).real + x @ w["lru.scan.D.weight"].T

    model = random_model(d.lru(21)(d.sequence(5)), random)
    assert_agrees(scope, torch, model, {"x": rows(random, 5)}, forward, random)


@pytest.mark.filterwarnings("ignore")
def test_mamba_of_transformers(scope, torch, random):
    from transformers.models.mamba.modeling_mamba import MambaConfig, MambaMixer

    model = random_model(d.mamba(state=5)(d.sequence(20)), random)
    model = d.Model(model.blueprint, {name: each / 2 for name, each in model.params.items()})
    peer = MambaMixer(MambaConfig(hidden_size=20, state_size=5), layer_idx=0).double()
    peer.load_state_dict(
        {name.removeprefix("mamba."): torch.tensor(each) for name, each in model.params.items()}
    )
    params = {f"mamba.{name}": each for name, each in peer.named_parameters()}
    x = {"x": rows(random, 20, (30, 1, 9))}
    assert_agrees(scope, torch, model, x, lambda _, x: peer(x[None])[0], random, params)
