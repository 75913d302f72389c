"""Keras's weights without their architecture, in the names and layouts of dflow's layers."""

from pathlib import Path

import numpy as np
from toolz import groupby

from dflow._blueprint.outlines import GATES
from dflow._exchange.building.builder import Array
from dflow._exchange.building.cells import cell_weights
from dflow._exchange.keras.files import read_weights

_KINDS = {gates: kind for kind, gates in GATES.items()}


def read_layers(file: Path) -> dict[str, Array]:
    """Each layer's kind is told by the shapes of its weights, and an embedding's by its name."""
    params: dict[str, Array] = {}
    for layer, named in groupby(lambda each: _layer_of(each[0]), read_weights(file)).items():
        arrays = [array for _, array in named]
        own = _converted(arrays, any("embedding" in part for part in named[0][0][-3:]))
        params |= {f"{layer}.{suffix}": array for suffix, array in own.items()}
    return params


def _layer_of(path: tuple[str, ...]) -> str:
    """Keras 3 puts "layers" before each level of a path."""
    levels = [path[at + 1] for at, part in enumerate(path[:-1]) if part == "layers"]
    return ".".join(levels) or path[path[0] == "_layer_checkpoint_dependencies"]


def _converted(arrays: list[Array], embedding: bool) -> dict[str, Array]:
    ranks = [array.ndim for array in arrays]
    if ranks in ([2], [3], [2, 1], [3, 1], [1, 1]):
        weight = arrays[0] if embedding and ranks == [2] else arrays[0].T
        return dict(zip(("weight", "bias"), (weight, *arrays[1:]), strict=False))
    if ranks[:2] != [2, 2] or len(arrays) not in (2, 3, 4, 6) or not (kind := _kind(*arrays[:2])):
        return {str(at): array for at, array in enumerate(arrays)}
    count = len(arrays) if len(arrays) < 4 else len(arrays) // 2
    sides = zip(("_l0", "_l0_reverse"), (arrays[:count], arrays[count:]), strict=True)
    return {
        part + end: each for end, own in sides if own for part, each in cell_of(kind, *own).items()
    }


def _kind(kernel: Array, recurrent: Array) -> str | None:
    gates, rest = divmod(recurrent.shape[1], len(recurrent))
    return None if rest or kernel.shape[1] != recurrent.shape[1] else _KINDS.get(gates)


def cell_of(
    kind: str, kernel: Array, recurrent: Array, bias: Array | None = None
) -> dict[str, Array]:
    rows = kernel.shape[1]
    if bias is not None and bias.shape == (2 * rows,):
        kernel, recurrent = _from_cudnn(kernel, GATES[kind]), _from_cudnn(recurrent, GATES[kind])
    biases = [None, None] if bias is None else [*bias.reshape(-1, rows), None][:2]
    return cell_weights(kind, "keras", kernel.T, recurrent.T, *biases)


def _from_cudnn(kernel: Array, gates: int) -> Array:
    """Beside doubled biases, each gate's block holds the values of its transpose."""
    blocks = np.split(kernel, gates, axis=1)
    return np.hstack([block.reshape(block.shape[::-1]).T for block in blocks])
