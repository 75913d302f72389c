"""What only the simulated GPU can count or cause. Run with --device=simulated."""

import ctypes
import itertools
import sys
from collections import Counter
from functools import partial

import numpy as np
import pytest
from support import assert_matches_reference, normal, simulated_gpu
from toolz import pipe

import dflow as d
from dflow.__main__ import main

MODEL = d.init(pipe(d.sequence(3), d.lstm(4, layers=2, direction="both"), d.dense(2)))
X, Y = np.ones((2, 3, 3)), np.ones((2, 3, 2))


@pytest.fixture
def gpu():
    return simulated_gpu.controls()


def counts(gpu):
    return Counter({name: getattr(gpu, name) for name in simulated_gpu.FIELDS.split()})


def cost(gpu, call):
    """What the last of a few calls adds to each count."""
    call(), call()
    before = counts(gpu)
    call()
    return counts(gpu) - before


def cost_of_training_step(gpu, random, *layers):
    seen = []

    class Watcher(d.Schedule):
        def __call__(self, updates):
            seen.append(counts(gpu))
            return 1e-3

    model = d.init(pipe(d.sequence(20), *layers, d.dense(2)))
    x, y = normal(random, 40, 10, 20), normal(random, 40, 10, 2)
    d.fit(model, x, y, loss="mse", optimizer=d.adam(Watcher()), batch_size=8, device="cuda")
    return seen[-1] - seen[-2]


@pytest.mark.parametrize("cell", [d.lstm, d.rnn], ids=["persistent", "cudnn"])
def test_a_training_step_sends_its_batch_and_waits_once(gpu, random, cell):
    step = cost_of_training_step(gpu, random, cell(32, layers=2, direction="both"))
    assert (step["waits"], step["allocations"], step["compilations"]) == (1, 0, 0)
    # Inputs and targets, each with an index that packs it; and the lengths. No parameter moves.
    assert 0 <= step["bytes_up"] - 4 * 80 * (20 + 2 + 2) <= 4 * (8 + 10 + 2)
    assert step["bytes_down"] == 0


def test_a_training_steps_launches_do_not_grow_with_its_parameter_arrays(gpu, random):
    """cuDNN takes a whole stack in one call, which leaves the weights' copies and the update."""
    few, many = (cost_of_training_step(gpu, random, d.rnn(4, layers=n)) for n in (1, 40))
    assert few["launches"] == many["launches"] < 25
    assert few["copies"] == many["copies"] == few["waits"] == many["waits"] == 1


def test_a_small_cells_launches_do_not_grow_with_its_steps(gpu, scope):
    network = scope.compile(MODEL)
    batches = ([np.ones((length, 3)) for length in range(1, most)] for most in (4, 30))
    short, long = (cost(gpu, partial(network, x)) for x in batches)
    assert short["launches"] == long["launches"] and long["forwards"] == 0


@pytest.mark.parametrize("layers", [1, 5])
def test_a_stream_step_has_one_launch_each_way_and_one_wait(gpu, scope, layers):
    network = scope.compile(d.init(d.lstm(4, layers=layers)(d.sequence(3))))
    state = network.step(X[:, 0])[1]
    step = cost(gpu, lambda: network.step(X[:, 0], state))
    # One more launch puts the next state's entries side by side.
    assert (step["launches"], step["copies"], step["waits"]) == (3 + 2 * layers, 0, 1)


def test_all_that_a_call_returns_shares_one_wait(gpu, scope):
    network = scope.compile(MODEL)
    pullback = network.vjp(X)[2]
    for call in (
        lambda: network.run(X),
        lambda: network.grad(X, Y, loss="mse"),
        lambda: pullback(Y),
    ):
        assert cost(gpu, call)["waits"] == 1


def test_a_formula_is_compiled_once_for_all_widths(gpu, scope):
    def run(width):
        scope.compile(d.init(d.gru(width, reset="before")(d.sequence(3))))(X)
        return gpu.compilations

    assert run(4) == run(7)


@pytest.mark.parametrize(
    ("cell", "lengths", "training", "persistent"),
    [
        (d.lstm(192), [2, 2], False, 1),
        (d.lstm(193), [2, 2], False, 0),
        (d.lstm(192), [2, 1], False, 0),
        (d.lstm(192), [2, 2], True, 0),
        (d.lstm(8, projection=4), [2, 2], False, 0),
        (d.rnn(384), [2, 2], False, 1),
        (d.rnn(256), [2, 2], True, 1),
        (d.rnn(257), [2, 2], True, 0),
    ],
)
def test_which_algorithm_cudnn_is_asked_for(gpu, scope, cell, lengths, training, persistent):
    network = scope.compile(d.init(cell(d.sequence(3))))
    x = [np.ones((length, 3)) for length in lengths]
    call = cost(gpu, partial(network.vjp if training else network, x))
    assert (call["forwards"], call["persistent_forwards"]) == (1, persistent)


def test_an_algorithm_that_is_declined_is_not_asked_for_again(gpu, random, monkeypatch):
    monkeypatch.setattr(gpu, "declines", 1)
    blueprint = d.rnn(5, layers=2)(d.sequence(3))
    with d.scope(device="cuda") as scope:
        assert_matches_reference(scope, blueprint, random, lengths=[4, 4])
        declines = gpu.declines
        assert_matches_reference(scope, blueprint, random, lengths=[4, 4])
    assert gpu.declines == declines > 1


@pytest.mark.parametrize(("reserve", "stacks"), [(800_000_000, 3), (2_200_000_000, 1)])
def test_memory_past_two_gigabytes_is_granted_and_kept(gpu, monkeypatch, start, reserve, stacks):
    model = d.init(pipe(d.sequence(3), *(d.rnn(2) for _ in range(stacks))))
    with d.scope(device="cuda") as scope:
        gradient = partial(scope.compile(model).grad, X, Y, loss="mse")
        expected = gradient()[1]
        monkeypatch.setattr(gpu, "extra_reserve", reserve)
        assert cost(gpu, gradient)["allocations"] == 0
        assert d.memory() - start > reserve * stacks
        np.testing.assert_equal(dict(gradient()[1]), dict(expected))
    assert d.memory() == start


def test_memory_counts_the_devices_and_all_is_freed(gpu, start):
    objects, held = gpu.objects, gpu.bytes
    with d.scope(device="cuda") as scope:
        scope.compile(MODEL)(X)
        before = d.memory(), gpu.bytes
        kept = scope.compile(MODEL).vjp(np.ones((50, 40, 3)))
        assert kept and d.memory() - before[0] == gpu.bytes - before[1] > 0
    assert (gpu.objects, gpu.bytes, d.memory()) == (objects, held, start)


def test_running_out_of_memory_leaves_the_scope_usable(gpu, monkeypatch):
    with d.scope(device="cuda") as scope:
        network = scope.compile(MODEL)
        expected = network(X)
        monkeypatch.setattr(gpu, "capacity", gpu.bytes + 1_000_000)
        for call in (network, network.vjp):
            with pytest.raises(d.Error, match=r"Out of memory on the GPU.*smaller batch"):
                call(np.ones((300, 100, 3)))
            assert simulated_gpu.load().cudaGetLastError() == 0
            np.testing.assert_array_equal(network(X), expected)


def test_doctor_passes_on_the_cpu_when_the_gpu_is_full(gpu, monkeypatch, capsys):
    monkeypatch.setattr(gpu, "capacity", gpu.bytes)
    monkeypatch.setattr(sys, "argv", ["dflow", "doctor"])
    main()
    assert "GPU      none: Out of memory" in capsys.readouterr().out


def test_any_call_that_fails_is_reported_and_nothing_leaks(gpu, start):
    model = d.init(pipe(d.sequence(3), d.gru(2), d.rnn(2), d.dense(2)))
    objects = gpu.objects
    for number in itertools.count(1):
        gpu.fail_in, failure = number, None
        try:
            with d.scope(device="cuda") as scope:
                network = scope.compile(model)
                network.grad(X, Y, loss="mse")
        except d.Error as error:
            failure = str(error)
        unreached, gpu.fail_in = gpu.fail_in, 0
        assert (gpu.objects, d.memory()) == (objects, start), failure
        if unreached:
            break
        assert failure and "fault in dflow" not in failure, number
    assert number > 100 and failure is None


def test_another_librarys_choice_of_gpu_is_kept():
    runtime, current = simulated_gpu.load(), ctypes.c_int()
    runtime.cudaSetDevice(1)
    try:
        d.predict(MODEL, X, device="cuda")
        runtime.cudaGetDevice(ctypes.byref(current))
    finally:
        runtime.cudaSetDevice(0)
    assert current.value == 1


@pytest.mark.parametrize(
    ("setting", "value", "precision", "message"),
    [
        ("driver", 0, "float32", "not a working one.*580"),
        ("driver", 12040, "float32", "this one is for CUDA 12.4.*580"),
        ("gpus", 0, "float32", "sees none.*CUDA_VISIBLE_DEVICES"),
        ("cudnn_cuda", 12090, "float32", "one for CUDA 12.9.*nvidia-cudnn-cu13"),
        ("capability", 70, "float32", r"7\.5 or later.*7\.0"),
        ("capability", 75, "tf32", r"8\.0 or later.*Use float32"),
        ("capability", 990, "float32", "sm_990.*upgrade nvidia-cuda-nvrtc"),
    ],
)
def test_a_set_up_that_cannot_work(gpu, monkeypatch, setting, value, precision, message):
    monkeypatch.setattr(gpu, setting, value)
    with pytest.raises(d.SetupError, match=message):
        d.predict(MODEL, X, device="cuda", precision=precision)


@pytest.mark.parametrize("capability", [75, 80, 90, 120])
def test_nvrtc_compiles_for_each_generation_and_doctor_says_so(
    gpu, monkeypatch, capsys, capability
):
    monkeypatch.setattr(gpu, "capability", capability)
    monkeypatch.setattr(sys, "argv", ["dflow", "doctor", "--device", "cuda"])
    main()
    assert f"Simulated GPU (compute capability {capability / 10}" in capsys.readouterr().out
    with d.scope(device="cuda") as scope:
        assert scope.compile(MODEL).grad(X, Y, loss="mse")[0] > 0
