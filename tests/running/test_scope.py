import copy
import os
import pickle
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import normal, run_python
from toolz import pipe

import dflow as d

MODEL = d.init(pipe(d.sequence(8), d.lstm(32, direction="both"), d.gru(16), d.dense(4)))
X = np.ones((4, 9, 8))


def test_scopes_nest_and_free_on_failure(start):
    with d.scope() as outer:
        network = outer.compile(MODEL)
        expected, held = network(X), d.memory()
        with pytest.raises(KeyError), d.scope() as inner:
            kept = inner.compile(MODEL).vjp(X)
            assert d.memory() > held > start
            raise KeyError(kept)
        assert d.memory() == held
        np.testing.assert_array_equal(network(X), expected)
    assert d.memory() == start and type(start) is int


def test_use_after_close():
    with d.scope() as scope:
        network = scope.compile(MODEL)
        y, _, pullback = network.vjp(X)
    scope.close()
    network.close()
    for use in (
        lambda: scope.compile(MODEL),
        scope.__enter__,
        lambda: network(X),
        lambda: network([]),
        lambda: network.run(X),
        lambda: network.vjp(X),
        lambda: network.grad(X, y, loss="mse"),
        lambda: pullback(y),
    ):
        with pytest.raises(d.ClosedError, match="closed") as caught:
            use()
        assert pickle.loads(pickle.dumps(caught.value)).args == caught.value.args


def test_dropping_frees_a_pullback_a_network_and_a_scope(start):
    network = d.scope().compile(MODEL)
    network.vjp(X)[2](None)
    warm = d.memory()
    pullback = network.vjp(X)[2]
    assert d.memory() > warm
    del pullback
    assert d.memory() == warm
    del network
    assert d.memory() == start


def test_a_failed_call_leaves_the_scope_usable(start):
    blueprint = pipe(d.vector(2), d.repeat(10**6), d.dense(1000), d.pool("sum"))
    with d.scope() as scope:
        network = scope.compile(MODEL)
        expected = network(X)
        with pytest.raises(d.ShapeError, match="limit"):
            scope.compile(d.init(blueprint)).vjp([[1, 2]])
        np.testing.assert_array_equal(network(X), expected)
    assert d.memory() == start


def test_memory_returns_after_500_models(start, random):
    for number in range(500):
        cell = (d.lstm, d.gru, d.rnn)[number % 3]
        model = d.init(pipe(d.sequence(3), cell(2 + number % 23), d.dense(2)))
        with d.scope() as scope:
            network = scope.compile(model)
            x = [normal(random, length, 3) for length in (4, 2)]
            network.grad(x, network(x), loss="mse")
            assert d.memory() > start
    assert d.memory() == start


@pytest.mark.cpu
def test_resident_memory_levels_off_within_2000_shapes():
    """Until then the JIT and oneDNN's cache still take memory. A thousand more must add none."""
    output = run_python("""
        import psutil
        layers = d.lstm(16), d.gru(8, reset="before"), d.dense(2, activation="tanh")
        model = d.init(pipe(d.sequence(8), *layers))
        shapes = [(rows, steps) for rows in range(1, 41) for steps in range(1, 76)]
        with d.scope() as scope:
            network = scope.compile(model)
            for number, shape in enumerate(np.random.default_rng(0).permutation(shapes), 1):
                x = np.ones((*shape, 8))
                network.grad(x, network(x), loss="mse")
                if number in (2000, 3000):
                    print(psutil.Process().memory_info().rss / 2**20, d.memory() / 2**20)
    """)
    (resident, native), (final_resident, final_native) = np.loadtxt(output.splitlines())
    assert final_resident - resident < 25
    assert final_native - native < 1


@pytest.mark.usefixtures("start")
@pytest.mark.cpu
def test_new_shapes_make_no_new_copies_of_the_weights():
    cell = d.gru(200, reset="before")  # Its layouts do not depend on the batch size, on any CPU.
    x, y = np.ones((40, 3, 100)), np.ones((40, 3, 200))
    with d.scope() as scope:
        network = scope.compile(d.init(cell(d.sequence(100))))

        def held_after(batch_sizes):
            for rows in batch_sizes:
                network(x[:rows])
                network.grad(x[:rows], y[:rows], loss="mse")
            return d.memory()

        warm = held_after([40, 40, 1, 2, 4, 8, 16])
        assert held_after(range(1, 40)) - warm < 240_000  # one copy of the smaller matrix


def test_threads_sharing_a_network_each_get_what_they_get_alone(random):
    batches = [
        [normal(random, length, 8) for length in random.integers(9, size=5)] for _ in range(48)
    ]

    def work(network, x):
        y, _, pullback = network.vjp(x)
        return network(x), pullback(y).params

    with d.scope(threads=1) as scope, ThreadPoolExecutor(6) as pool:
        together = list(pool.map(work, [scope.compile(MODEL)] * len(batches), batches))
        np.testing.assert_equal(together, [work(scope.compile(MODEL), x) for x in batches])


def test_closing_during_calls_is_safe(start, device):
    scope = d.scope(threads=1)
    network, running = scope.compile(MODEL), threading.Barrier(4, timeout=60)
    x = np.ones((16, 200, 8) if device == "cpu" else (2, 4, 8))  # The simulated GPU is slow.
    expected = network(x)

    def work():
        running.wait()
        with pytest.raises(d.ClosedError):
            for _ in range(10_000):
                np.testing.assert_array_equal(network(x), expected)
                network.vjp(x)[2](expected)

    with ThreadPoolExecutor(3) as pool:
        futures = [pool.submit(work) for _ in range(3)]
        running.wait()
        network(x)
        scope.close()
        for future in futures:
            future.result()
    assert d.memory() == start


@pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")
@pytest.mark.cpu
def test_threads_caps_the_threads_that_start_and_they_end_with_the_scope():
    output = run_python("""
        import os, time
        from pathlib import Path
        model, x = d.init(pipe(d.sequence(256), d.lstm(256), d.dense(1100))), np.ones((64, 4, 256))

        def count(name):
            return [task.read_text() for task in Path("/proc/self/task").glob("*/comm")].count(name)

        d.scope().close()
        own = Path("/proc/self/comm").read_text()  # OpenMP's threads would have this name.
        before = count(own)
        for threads in (1, 2, 1024):
            with d.scope(threads=threads) as scope:
                scope.compile(model).vjp(x)[2](np.ones((64, 4, 1100)))
                print(count("dflow-helper\\n"), count(own) - before)
                if threads == 2:
                    time.sleep(0.2)
                    tasks = [task.read_text() for task in Path("/proc/self/task").glob("*/stat")]
                    assert not any("(dflow-helper) R" in task for task in tasks)
            time.sleep(0.2)
            assert count("dflow-helper\\n") == 0
    """)
    cores = len(os.sched_getaffinity(0))
    one, two, many = (tuple(map(int, line.split())) for line in output.splitlines())
    assert (one, two) == ((0, 0), (min(cores, 2) - 1, 0)) and many[0] < cores and many[1] == 0


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"precision": "tf32"}, d.SetupError),
        ({"precision": "half"}, d.OptionError),
        ({"device": "gpu"}, d.OptionError),
        ({"threads": 0}, d.OptionError),
        ({"threads": 10**6}, d.OptionError),
    ],
)
@pytest.mark.cpu
def test_settings_that_cannot_be_met(options, error):
    with pytest.raises(error, match=next(iter(options))):
        d.scope(**options)


def test_native_things_cannot_be_copied(scope):
    network = scope.compile(MODEL)
    for thing in (scope, network, network.vjp(X)[2]):
        with pytest.raises(d.Error, match="cannot be copied"):
            copy.deepcopy(thing)
