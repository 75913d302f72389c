"""Times a new process up to its first prediction, and reads its peak resident memory."""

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


def _launch(program: str, folder: str) -> tuple[float, float, float]:
    """The seconds until the answer came, the peak megabytes, and the answer."""
    start = time.perf_counter()
    command = [sys.executable, "-c", _BEFORE + program + _AFTER]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE) as child:
        assert child.stdout is not None
        answer = float(child.stdout.readline())
        return time.perf_counter() - start, int(child.stdout.readline()) / 1024, answer


def report(rounds: int) -> None:
    model = WORK.model("lstm")
    with tempfile.TemporaryDirectory() as folder:
        d.save(model, Path(folder, "model.safetensors"))
        stack = peers.with_weights(model, stack=peers.torch_stack(WORK, "lstm")).stack
        torch.save(stack.state_dict(), Path(folder, "model.pt"))
        np.save(Path(folder, "x.npy"), WORK.sequences()[: WORK.batch])
        runs = [[_launch(each, folder) for each in _PROGRAMS.values()] for _ in range(rounds + 1)]
    seconds, megabytes, answers = np.array(runs[1:]).T.tolist()  # The first round fills caches.
    np.testing.assert_allclose(answers[0], answers[1], rtol=1e-5)
    timing.heading("A new process", "", *_PROGRAMS, "ratio")
    timing.row(
        "to the first prediction", *map(timing.spread, seconds), timing.ratio(*seconds[::-1])
    )
    peaks = (f"{statistics.median(each):.0f}" for each in megabytes)
    timing.row("peak resident memory, MB", *peaks, timing.ratio(*megabytes[::-1]))
