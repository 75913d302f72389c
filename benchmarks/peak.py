"""Measures how fast the cores can multiply and add, with a C loop that does nothing else."""

import functools
import statistics
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from timing import CORES


@functools.cache
def operations_per_second() -> float:
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "peak")
        flags = ["-O2", "-march=native", "-ffp-contract=fast", "-fopenmp"]
        subprocess.run(["cc", *flags, Path(__file__).with_suffix(".c"), "-o", program], check=True)
        return float(subprocess.check_output([program, str(CORES)]))


def share(operations: float, seconds: Sequence[float]) -> str:
    return f"{operations / statistics.median(seconds) / operations_per_second():.0%}"
