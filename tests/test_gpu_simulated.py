"""What only the simulated GPU can count or cause. Run with --device=simulated."""

import ctypes
import itertools
import sys

import numpy as np
import pytest
import simulated_gpu
from support import normal
from toolz import pipe

import dflow as d
from dflow.__main__ import main

MODEL = d.init(pipe(d.sequence(3), d.lstm(4, layers=2, direction="both"), d.dense(2)))
X, Y = np.ones((2, 3, 3)), np.ones((2, 3, 2))


@pytest.fixture
def gpu():
    return simulated_gpu.controls()


def test_a_training_step_sends_its_batch_and_waits_twice(gpu, random):
    counts = []

    class Watcher(d.Schedule):
        def __call__(self, updates):
            counts.append([gpu.waits, gpu.forwards, gpu.allocations, gpu.bytes_up, gpu.bytes_down])
            return 1e-3

    model = d.init(pipe(d.sequence(20), d.lstm(32, layers=2, direction="both"), d.dense(2)))
    x, y = normal(random, 40, 10, 20), normal(random, 40, 10, 2)
    d.fit(model, x, y, loss="mse", optimizer=d.adam(Watcher()), batch_size=8, device="cuda")
    waits, forwards, allocations, up, down = np.subtract(counts[-1], counts[-2])
    assert (waits, forwards, allocations) == (2, 1, 0)
    assert up == 4 * 80 * (20 + 2 + 2)  # Inputs and targets, each with an index that packs it.
    assert down < 2000  # Partial sums. The parameters take 155,000 bytes.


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
    model = d.init(pipe(d.sequence(3), d.gru(2), d.dense(2)))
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
