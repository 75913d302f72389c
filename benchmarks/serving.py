"""Streams from Java, beside ONNX Runtime's Java API. This makes the models for Serving.java."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

import dflow as d

HERE = Path(__file__).parent
INPUTS, HIDDEN = 64, 128

# Each cell's state, and the positions of ONNX's gates among PyTorch's.
CELLS = {"lstm": ("hc", [0, 3, 1, 2]), "gru": ("h", [1, 0, 2])}


def onnx_step(cell: str, model: d.Model) -> bytes:
    """The bare operator, for one step of any batch. Its output is its next h."""
    entries, order = CELLS[cell]

    def gates(name: str) -> Any:
        blocks = np.split(model.params[f"{cell}.{name}_l0"], len(order))
        return np.concatenate([blocks[gate] for gate in order])[None]

    def floats(name: str, width: int) -> Any:
        return helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, "batch", width])

    biases = np.concatenate([gates("bias_ih"), gates("bias_hh")], axis=1)
    weights = {"w": gates("weight_ih"), "r": gates("weight_hh"), "b": biases}
    results = [f"next_{entry}" for entry in entries]
    options: Any = {"hidden_size": HIDDEN, **({"linear_before_reset": 1} if cell == "gru" else {})}
    graph = helper.make_graph(
        [helper.make_node(cell.upper(), ["x", *weights, "", *entries], ["", *results], **options)],
        cell,
        [floats("x", INPUTS), *(floats(entry, HIDDEN) for entry in entries)],
        [floats(name, HIDDEN) for name in results],
        [numpy_helper.from_array(array, name) for name, array in weights.items()],
    )
    whole = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    return bytes(whole.SerializeToString())


def classpath() -> str:
    """dflow's jars, and the ONNX Runtime that jvm/peers names."""
    jvm = HERE.parent / "jvm"
    maven = ["mvn", "--batch-mode", "--quiet", "-Ppeers", "-pl", "peers", "-am", "test-compile"]
    subprocess.run(maven, cwd=jvm, check=True)
    peers = (jvm / "peers/target/classpath.txt").read_text("utf-8").split(os.pathsep)
    own = subprocess.check_output([sys.executable, "-m", "dflow", "classpath"], text=True).strip()
    return os.pathsep.join(
        [own, *(jar for jar in peers if "com/microsoft" in Path(jar).as_posix())]
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for cell in CELLS:
            model = d.init(getattr(d, cell)(HIDDEN)(d.sequence(INPUTS)))
            d.save(model, Path(folder, f"{cell}.safetensors"))
            Path(folder, f"{cell}.onnx").write_bytes(onnx_step(cell, model))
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
