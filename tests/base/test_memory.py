"""A request too large for memory is an error, after which everything still works.

No test here takes more than about 4 GB, even if the check that it tests is gone.
"""

import contextlib
import json
import os
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import psutil
import pytest
from support import python_command, run_python

import dflow as d
from dflow._base import memory

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the limits are Linux's")

MB = 1 << 20

# `refused` prints why a request failed, and checks that the scope serves as before.
REQUESTS = """
import pickle
scope = d.scope(threads=2)
small = scope.compile(d.init(d.gru(3)(d.sequence(2))))
expected = small(np.ones((2, 4, 2)))

def compiled(*layers):
    return scope.compile(d.init(pipe(d.vector(1), *layers)))

def status(key):
    return int(open("/proc/self/status").read().split(key + ":")[1].split()[0]) << 10

def refused(request):
    try:
        request()
    except MemoryError as error:
        assert isinstance(pickle.loads(pickle.dumps(error)), d.Error), repr(error)
        print(error, flush=True)
    else:
        raise AssertionError("The request was granted.")
    assert (small(np.ones((2, 4, 2))) == expected).all()
"""


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}\n")


def machine(free=64 * 1024 * MB, swap=0):
    lines = f"MemTotal: {2**26} kB\nMemAvailable: {free >> 10} kB\nSwapFree: {swap >> 10} kB"
    return {"proc/meminfo": lines, "proc/self/cgroup": "0::/"}


def version_2(limit, used, cached=0):
    """The limit is on the parent of the process's own cgroup."""
    return machine() | {
        "proc/self/cgroup": "0::/pod/box",
        "sys/fs/cgroup/pod/box/memory.max": "max",
        "sys/fs/cgroup/pod/memory.max": limit,
        "sys/fs/cgroup/pod/memory.current": used,
        "sys/fs/cgroup/pod/memory.stat": f"anon 1\ninactive_file {cached}\nactive_file 0",
    }


def version_1(limit, used, cached=0):
    """As in a container that sees its own cgroup at the top, under the host's name for it."""
    return machine() | {
        "proc/self/cgroup": "5:cpu,cpuacct:/other\n4:memory:/docker/a:b\n0::/",
        "sys/fs/cgroup/memory/memory.limit_in_bytes": limit,
        "sys/fs/cgroup/memory/memory.usage_in_bytes": used,
        "sys/fs/cgroup/memory/memory.stat": f"total_inactive_file 0\ntotal_active_file {cached}",
    }


def looking_in(root):
    """Code that gives both languages a copy of the rule with its paths under another folder."""
    rule = Path(memory.__file__).with_name("memory.json").read_text("utf-8")
    moved = rule.replace('": "/', f'": "{root}/')
    write(root.parent, {"classes/dflow/internal/backend/memory.json": moved})
    return f"""
import jpype
d._base.memory._RULE = {moved}
jpype.addClassPath({str(root.parent / "classes")!r})  # Before the jars.
"""


# The files of each system, and whether it has room for 40 MB. If not, it has 30 MB free.
SYSTEMS = {
    "machine": (machine(free=30 * MB), False),
    "swap": (machine(free=10 * MB, swap=20 * MB), False),
    "v1": (version_1(2000 * MB, 1980 * MB, cached=10 * MB), False),
    "v2": (version_2(2000 * MB, 1980 * MB, cached=10 * MB), False),
    "v1 page cache": (version_1(2000 * MB, 2000 * MB, cached=1000 * MB), True),
    "v2 page cache": (version_2(2000 * MB, 2000 * MB, cached=1000 * MB), True),
    "v1 no limit": (version_1(2**63 - 4096, 2000 * MB, cached=10 * MB), True),
    "no proc": ({}, True),
}


@pytest.fixture(scope="module")
def answers(tmp_path_factory):
    """By system, what Java and Python say to a request for 40 MB. One process visits them all."""
    root = tmp_path_factory.mktemp("systems")
    for name, (files, _) in SYSTEMS.items():
        write(root / name, files)
    code = f"""
import json, os

def answer(request):
    try:
        request()
    except MemoryError as error:
        return str(error)

model, answers = d.init(d.pool("sum")(d.repeat(10**4)(d.vector(1000)))), {{}}
for name in {list(SYSTEMS)}:
    with d.scope() as scope:
        network = scope.compile(model)
        os.symlink(name, "root")
        answers[name] = [
            answer(lambda: network(np.ones((1, 1000)))),
            answer(lambda: d.State({{"h": np.broadcast_to(1.0, 10**7)}})),
        ]
        os.unlink("root")
print(json.dumps(answers))
"""
    return json.loads(run_python(looking_in(root / "root") + code, cwd=root))


@pytest.mark.parametrize("system", SYSTEMS)
def test_both_languages_find_what_is_free(answers, system):
    in_java, in_python = answers[system]
    if SYSTEMS[system][1]:
        assert in_java is None and in_python is None
    else:
        assert " 30 MB are free. Scopes hold" in in_java and " 30 MB are free. Use" in in_python


def test_the_real_figures_are_found():
    assert 0 < memory.limit() <= psutil.virtual_memory().total


def serve_use(file, process):
    """Answers each read of a file with the process's resident bytes at that moment."""
    with contextlib.suppress(psutil.Error):
        while process.poll() is None:
            with open(file, "w") as pipe:
                os.mkfifo(file.with_name("next"))
                file.with_name("next").replace(file)
                pipe.write(str(psutil.Process(process.pid).memory_info().rss))


def run_in_a_cgroup(folder, limit, code):
    """The refusals of a process in a simulated cgroup, which must never have passed its limit."""
    root = folder / "root"
    write(root, version_2(limit, 0))
    use = root / "sys/fs/cgroup/pod/memory.current"
    use.unlink()
    os.mkfifo(use)
    command = python_command(looking_in(root) + REQUESTS + code + 'print(status("VmHWM"))')
    with subprocess.Popen(command, cwd=root, stdout=subprocess.PIPE, text=True) as process:
        threading.Thread(target=serve_use, args=(use, process), daemon=True).start()
        try:
            lines = process.communicate(timeout=600)[0].splitlines()
        finally:
            process.kill()
    assert process.returncode == 0 and int(lines[-1]) < limit
    return lines[:-1]


def test_a_cgroups_limit_is_never_passed(tmp_path):
    code = """
import json, os, pathlib
assert jpype.JClass("java.lang.Runtime").getRuntime().maxMemory() <= 400 << 20

# Each layer's 100 MB would fit by itself.
deep = compiled(d.repeat(10**5), d.dense(250), *[d.activation("softmax")] * 12, d.pool("sum"))
refused(lambda: deep([[1]]))
refused(lambda: deep.grad([[1]], np.ones((1, 250)), loss="mse"))
assert d.memory() < 20 << 20

kept = compiled(d.repeat(10**4), d.dense(250), d.pool("sum"))
refused(lambda: [kept.vjp([[1]]) for _ in range(120)])

# After a first call, a scope holds fresh room for the next, which nothing has written to yet.
def in_many_scopes():
    model = d.init(pipe(d.vector(1), d.repeat(10**5), d.dense(250), d.pool("sum")))
    for network in [d.scope(threads=1).compile(model) for _ in range(10)] * 2:
        network([[1]])
refused(in_many_scopes)

refused(lambda: small(np.broadcast_to(1.0, (1, 15 * 10**7, 2))))

tensor = {"dtype": "F32", "shape": [25 * 10**7], "data_offsets": [0, 10**9]}
header = json.dumps({"__metadata__": {"dflow.version": "1"}, "a": tensor}).encode()
pathlib.Path("model").write_bytes(len(header).to_bytes(8, "little") + header)
os.truncate("model", 8 + len(header) + 10**9)
refused(lambda: d.load("model"))
"""
    assert all("MB are free" in line for line in run_in_a_cgroup(tmp_path, 800 * MB, code))


@pytest.mark.heavy
def test_a_cgroups_limit_holds_for_parameters_and_results(tmp_path):
    code = """
refused(lambda: d.init(pipe(d.vector(5000), *[d.dense(5000)] * 12)))

# Native memory would hold this result, but not its copy too.
refused(lambda: compiled(d.repeat(1000), d.dense(10**5))([[1]]))

wide = d.init(d.dense(1000)(d.sequence(1)))
refused(lambda: d.predict(wide, np.ones((1, 300_000, 1)), [1]))
refused(lambda: d.predict(wide, np.ones((1000, 100, 1)), batch_size=10))
"""
    assert all("MB are free" in line for line in run_in_a_cgroup(tmp_path, 800 * MB, code))


def test_lazy_training_gives_dflows_error(monkeypatch):
    def short_of_memory(_):
        return np.empty(2**60, np.uint8)

    monkeypatch.setattr("dflow._running.updates.trainer.Trainer.snapshot", short_of_memory)
    with pytest.raises(d.Error, match="Out of memory: Unable to allocate"):
        next(d.epochs(d.init(d.dense(1)(d.vector(1))), [[1]], [1], loss="mse"))


@pytest.mark.heavy
def test_allocations_that_the_system_refuses(tmp_path):
    code = """
import resource
long = compiled(d.repeat(10**6), d.dense(250))
summed = compiled(d.repeat(10**6), d.dense(250), d.pool("sum"))
large = d.init(d.dense(10_000)(d.vector(10_000)))
resource.setrlimit(resource.RLIMIT_DATA, (status("VmData") + (300 << 20),) * 2)
d.save(large, "model")  # This makes no copy.
refused(lambda: d.load("model"))
refused(lambda: d.init(d.dense(16_000)(d.vector(16_000))))
refused(lambda: long([[1]]))
refused(lambda: summed([[1]]))
"""
    lines = run_python(REQUESTS + code, cwd=tmp_path).splitlines()
    (tmp_path / "model").unlink()
    assert ["Unable to allocate" in line for line in lines] == [True, True, True, False]
    assert "the system refused" in lines[3]


SMALL_HEAP = {**os.environ, "_JAVA_OPTIONS": "-Xmx192m"}


@pytest.mark.heavy
def test_a_full_java_heap(tmp_path):
    code = """
import jpype
refused(lambda: compiled(d.repeat(10**8), d.pool("sum"))([[1]]))

wide = scope.compile(d.init(d.conv1d(1, 2, dilation=50_000)(d.sequence(1))))
streams = wide.keyed_streams()
refused(lambda: [streams.step(range(at, at + 20), np.ones((20, 1))) for at in range(0, 5000, 20)])
assert streams.counters()["keys"] % 20 == 0 and streams.state(0)
streams.snapshot("snapshot")
held = streams.counters()["keys"]
assert streams.restore("snapshot") and streams.counters()["keys"] == held
streams.reset_all()
streams.step(range(20), np.ones((20, 1)))

d.save(d.init(d.dense(8000)(d.vector(8000))), "model")
try:
    jpype.JClass("dflow.Model").load(jpype.JClass("java.io.File")("model").toPath())
except jpype.JClass("dflow.DflowException") as error:
    print(error.getMessage())
"""
    lines = run_python(REQUESTS + code, env=SMALL_HEAP, cwd=tmp_path).splitlines()
    assert len(lines) == 3 and all("-Xmx" in line for line in lines)
    for file in tmp_path.iterdir():
        file.unlink()


# With this heap, JavaCPP's own cap on the process would be 768 MB. It is checked only when
# JavaCPP allocates, as it does to ask oneDNN about a primitive.
HOLDING = """
arrays = [np.ones(2**25) for _ in range({gigabytes} * 4)]
x = d.dnnl.memory_descriptor((2, 1, 1), "tnc")
w = d.dnnl.memory_descriptor((1, 1, 1, 1, 1), "any")
b = d.dnnl.memory_descriptor((1, 1, 1, 1), "ldgo")
tensors = dict(src_layer=x, weights_layer=w, weights_iter=w, bias=b, dst_layer=x)
operation = d.dnnl.rnn_forward("vanilla_rnn", activation="relu", **tensors)
try:
    print(d.dnnl.engine(d.scope()).primitive_descriptor(operation).layouts["src_layer"] == x)
except d.SetupError as error:
    print(error)
"""
HOST = "import jpype\njpype.startJVM(classpath=d._jvm.start.jars())\n"


@pytest.mark.heavy
@pytest.mark.parametrize("host", ["", HOST], ids=["own JVM", "joined JVM"])
def test_numpy_arrays_do_not_count_against_javacpps_cap(host):
    assert run_python(host + HOLDING.format(gigabytes=3), env=SMALL_HEAP) == "True\n"


@pytest.mark.heavy
def test_a_cap_that_was_set_before_dflow_came_is_named():
    host = HOST + "jpype.JClass('org.bytedeco.javacpp.Pointer').maxPhysicalBytes()\n"
    assert "maxPhysicalBytes=0" in run_python(host + HOLDING.format(gigabytes=1), env=SMALL_HEAP)
