"""Times a new process up to its first prediction, and reads its peak resident memory."""

import compileall
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import peers
import timing
import torch
from workloads import WORKLOADS

import dflow as d

WORK = WORKLOADS["forecast"]

_PROGRAMS = {
    "dflow": """
import dflow as d
y = d.predict(d.load("model.safetensors"), x)
""",
    "PyTorch": f"""
import torch
stack = torch.nn.LSTM({WORK.inputs}, {WORK.hidden}, {WORK.layers}, batch_first=True)
stack.load_state_dict(torch.load("model.pt"))
with torch.inference_mode():
    y = stack(torch.from_numpy(x))[0].numpy()
""",
}

_BEFORE = 'import numpy as np\nx = np.load("x.npy")'
# A child's rusage would start from this large process's peak.
_AFTER = """
print(abs(y).sum(), flush=True)
print(open("/proc/self/status").read().partition("VmHWM:")[2].split()[0])
"""


# How much slower than its final speed a step is after 1,000 calls.
_WARM_UP = """
import time, numpy as np, dflow as d
net = d.scope(threads=1).compile(d.init(d.lstm(128)(d.sequence(64))))
x, state, ends = np.ones((1, 64), np.float32), None, []
for _ in range(100_000):
    state = net.step(x, state)[1]
    ends.append(time.perf_counter())
print(np.median(np.diff(ends[1000:2000])) / np.median(np.diff(ends[50_000:])))
"""


def _launch(program: str, folder: str) -> tuple[float, float, float]:
    """The seconds until the answer came, the peak megabytes, and the answer."""
    start = time.perf_counter()
    command = [sys.executable, "-c", _BEFORE + program + _AFTER]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE) as child:
        assert child.stdout is not None
        answer = float(child.stdout.readline())
        return time.perf_counter() - start, int(child.stdout.readline()) / 1024, answer


def report(rounds: int) -> None:
    compileall.compile_dir(Path(d.__file__).parent, quiet=1)  # As pip does, unless it is editable.
    model = WORK.model("lstm")
    with tempfile.TemporaryDirectory() as folder:
        d.save(model, Path(folder, "model.safetensors"))
        stack = peers.with_weights(model, stack=peers.torch_stack(WORK, "lstm")).stack
        torch.save(stack.state_dict(), Path(folder, "model.pt"))
        np.save(Path(folder, "x.npy"), WORK.sequences()[: WORK.batch])
        runs = [[_launch(each, folder) for each in _PROGRAMS.values()] for _ in range(rounds + 2)]
    seconds, megabytes, answers = np.array(runs[2:]).T.tolist()  # Two rounds fill the caches.
    np.testing.assert_allclose(answers[0], answers[1], rtol=1e-5)
    timing.heading("A new process", "", *_PROGRAMS, "ratio")
    timing.row(
        "to the first prediction", *map(timing.spread, seconds), timing.ratio(*seconds[::-1])
    )
    peaks = (f"{statistics.median(each):.0f}" for each in megabytes)
    timing.row("peak resident memory, MB", *peaks, timing.ratio(*megabytes[::-1]))
    slower = statistics.median(
        float(subprocess.check_output([sys.executable, "-c", _WARM_UP])) for _ in range(rounds)
    )
    print(f"\nAfter 1,000 calls, a step takes {slower:.2f} times as long as it does in the end.")
