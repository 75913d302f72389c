"""Imports whose models must stay as the first release made them, since states are tied to them."""

import runpy
from pathlib import Path

import numpy as np
import onnx
from released_calls import hash_of

import dflow as d

TESTS = Path(__file__).parents[1]
GRAPHS = [
    *(f"{kind} (x)" for kind in ("Selu", "Mish", "HardSwish", "HardSigmoid", "Abs", "Neg")),
    *(f"{kind} (x)" for kind in ("ThresholdedRelu", "LpNormalization", "Softmax", "LeakyRelu")),
    'Gelu <approximate = "tanh"> (x)',
    "Clip (x, zero)",
    "Div (x, two)",
    "Sub (two, x)",
    "Mul (x, x)",
    "ReduceMean (x, last)",
]


def of_files(folder):
    """The hash of each model, by its file or its one operator."""
    hashes = {}
    for file in sorted((TESTS / "fixtures/exchange").glob("*-*")):
        hashes[file.name] = hash_of((d.from_onnx if file.suffix == ".onnx" else d.from_keras)(file))
    for operator in GRAPHS:
        text = f"""
            <ir_version: 9, opset_import: ["" : 20]>
            one (float[batch, 3] x) => (float[batch, width] y)
            <float zero = {{0}}, float two = {{2}}, int64[1] last = {{-1}}> {{ y = {operator} }}
        """
        onnx.save(onnx.parser.parse_model(text), folder / "model.onnx")
        hashes[operator] = hash_of(d.from_onnx(folder / "model.onnx"))
    return hashes


def of_modules():
    """The hash of each PyTorch case's model. The weights are NumPy's draws, not PyTorch's."""
    import torch

    hashes = {}
    for name, case in runpy.run_path(str(TESTS / "support/torch_cases.py"))["CASES"].items():
        module, random = case.build(), np.random.default_rng(0)
        for tensor in module.state_dict().values():
            tensor.copy_(torch.tensor(random.uniform(0.1, 0.4, tensor.shape)))
        rows = case.draw(random, [5] if name == "one_sentence" else [5, 5])
        hashes[name] = hash_of(d.from_torch(module, case.arguments(rows)))
    return hashes
