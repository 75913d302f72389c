"""Streams from Java, beside ONNX Runtime's Java API. This makes the models for Serving.java."""

import functools
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import onnx_graphs
from workloads import CELLS, WORKLOADS

import dflow as d

HERE = Path(__file__).parent
WORK = WORKLOADS["step"]


@functools.cache
def test_jars(module: str) -> list[str]:
    """What Maven resolves for a module of tests."""
    jvm = HERE.parent / "jvm"
    maven = ["mvn", "--batch-mode", "--quiet", "-Ppeers", "-pl", module, "-am", "test-compile"]
    subprocess.run([*maven, f"-Dpython={sys.executable}"], cwd=jvm, check=True, stdout=sys.stderr)
    return (jvm / module / "target/classpath.txt").read_text("utf-8").split(os.pathsep)


def classpath() -> str:
    """dflow's jars, and the ONNX Runtime that jvm/peers names."""
    peers = test_jars("peers")
    own = subprocess.check_output([sys.executable, "-m", "dflow", "classpath"], text=True).strip()
    return os.pathsep.join(
        [own, *(jar for jar in peers if "com/microsoft" in Path(jar).as_posix())]
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for cell in CELLS:
            model = WORK.model(cell)
            d.save(model, Path(folder, f"{cell}.safetensors"))
            Path(folder, f"{cell}.onnx").write_bytes(
                onnx_graphs.build(WORK, cell, model, 1, "batch")
            )
        command = [
            "java",
            "-Dfile.encoding=UTF-8",
            "-cp",
            classpath(),
            str(HERE / "Serving.java"),
            folder,
        ]
        # ONNX Runtime would otherwise report its use over the network.
        subprocess.run(command, env={**os.environ, "ORT_DISABLE_TELEMETRY": "1"}, check=True)


if __name__ == "__main__":
    main()
