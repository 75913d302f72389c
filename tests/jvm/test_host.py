"""Using dflow changes nothing else in its process."""

import platform
import subprocess
import sys

import pytest
from support import python_command, run_python

pytestmark = pytest.mark.skipif(
    sys.platform != "linux", reason="reads the process's state in /proc"
)

USE = """
import atexit, ctypes, locale, os, resource, signal, sys, threading, time
model = d.init(d.lstm(96)(d.sequence(3)))

def use():
    x = np.ones((16, 20, 3))
    d.scope(threads=2).compile(model).keyed_streams().step(["a"], x[0, :1])
    return d.predict(d.fit(model, x, np.ones((16, 20, 96)), loss="mse", threads=2), x).shape

def use_on_a_worker():
    worker = threading.Thread(target=use)
    worker.start()
    worker.join()
    return use()
"""


@pytest.mark.parametrize("use", ["use", "use_on_a_worker"])
def test_the_main_thread_keeps_its_whole_stack(use):
    code = f"""
resource.setrlimit(resource.RLIMIT_STACK, (8 << 20, resource.getrlimit(resource.RLIMIT_STACK)[1]))
{use}()
print(np.linalg.inv(np.eye(100)).shape)

# The limit may be raised later, too. Each level goes through C, and so takes stack.
resource.setrlimit(resource.RLIMIT_STACK, (64 << 20, resource.getrlimit(resource.RLIMIT_STACK)[1]))
sys.setrecursionlimit(10**6)

def stack_size():
    return int(next(line for line in open("/proc/self/status") if "VmStk" in line).split()[1]) << 10

def descend(size, at_bottom):
    return at_bottom() if stack_size() > size else next(map(descend, [size], [at_bottom]))

print(descend(4 << 20, use), descend(12 << 20, lambda: "deep"))
"""
    assert run_python(USE + code) == "(100, 100)\n(16, 20, 96) deep\n"


@pytest.mark.parametrize("use", ["use", "use_on_a_worker"])
def test_every_signal_handler_stays_but_those_that_the_jvm_needs(use):
    code = f"""
others = "SIGSEGV SIGBUS SIGFPE SIGILL SIGKILL SIGSTOP".split()
numbers, handled = signal.valid_signals() - {{signal.Signals[name] for name in others}}, set()
for number in numbers:
    signal.signal(number, lambda number, frame: handled.add(number))
{use}()
for number in numbers:
    signal.raise_signal(number)
print(numbers - handled)
"""
    assert run_python(USE + code) == "set()\n"


def test_the_rest_of_the_process_is_as_it_was(monkeypatch):
    monkeypatch.setenv("LC_ALL", "C.UTF-8")
    code = """
def state():
    status = dict(line.split(":") for line in open("/proc/self/status"))
    return (
        status["SigIgn"], status["SigBlk"], status["Cpus_allowed"], status["Name"],
        locale.setlocale(locale.LC_ALL), resource.getrlimit(resource.RLIMIT_NOFILE),
        dict(os.environ),
    )

resource.setrlimit(resource.RLIMIT_NOFILE, (200, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2, signal.SIGTERM])
before = state()
use()
print(state() == before or (before, state()))
"""
    assert run_python(USE + code) == "True\n"


@pytest.mark.skipif(platform.machine() != "x86_64", reason="sets x86's control word")
@pytest.mark.parametrize("mode", [0, 0x8040, 0x4000], ids=["usual", "flushing", "rounding up"])
def test_the_floating_point_mode_stays_and_does_not_reach_the_kernels(mode):
    code = f"""
library, environment = ctypes.CDLL("libm.so.6"), (ctypes.c_uint32 * 8)()
network = d.scope(threads=2).compile(model) if {mode} == 0x4000 else None
x = np.ones((16, 20, 3), np.float32)
expected = network and network(x)
library.fegetenv(environment)
environment[7] = 0x1F80 | {mode}
library.fesetenv(environment)
use()
same = network is None or np.array_equal(network(x), expected)
library.fegetenv(environment)
print(environment[7] & ~0x3F == 0x1F80 | {mode}, same)
"""
    assert run_python(USE + code) == "True True\n"


LAST = """
def last():
    try:
        print(use())
    except d.Error as error:
        print(type(error).__name__, error)
"""


@pytest.mark.parametrize(
    ("order", "expected"),
    [
        ("use(); atexit.register(last)", "(16, 20, 96)"),
        ("atexit.register(last)", "(16, 20, 96)"),
        ("atexit.register(last); use()", "ClosedError Python is exiting"),
    ],
    ids=["registered after the start", "the first use", "registered before the start"],
)
def test_a_call_at_exit_works_or_says_why_not(order, expected):
    done = subprocess.run(python_command(USE + LAST + order), capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "") and done.stdout.startswith(expected)
