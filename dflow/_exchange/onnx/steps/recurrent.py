"""The RNN, GRU and LSTM operators within a step: over one position, or across an inner axis."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from dflow._base.errors import UnsupportedError
from dflow._blueprint.layer import Layer
from dflow._exchange.building.builder import Array
from dflow._exchange.building.cells import Cell
from dflow._exchange.onnx.recurrent import cells_of
from dflow._exchange.onnx.steps.arrays import ZERO, Step, Traced, shaped
from dflow._exchange.tracing.layers import constant
from dflow._layers import recurrent as fused
from dflow._layers.axes import reshape
from dflow._layers.within import within

# A cell that no fused layer can run is written out for each position.
_MOST_UNROLLED = 256


def recurrent(
    kind: str,
    x: Any,
    weight_ih: Any,
    weight_hh: Any,
    bias: Any = None,
    lengths: Any = None,
    h: Any = None,
    c: Any = None,
    peephole: Any = None,
    *,
    num_outputs: int,
    layout: int = 0,
    **attributes: Any,
) -> list[Traced]:
    cells = cells_of(kind, weight_ih, weight_hh, bias, peephole, **attributes)
    step = next(each.step for each in (x, h, c) if isinstance(each, Traced))
    order = [1, 0, 2] if layout else [0, 1, 2]
    ids = step.ids(x).transpose(order)
    if lengths is not None and (constant(lengths, "lengths") != len(ids)).any():
        raise UnsupportedError("its sequence_lens are not all the length of its input.")
    zeros = np.full((len(cells), ids.shape[1], cells[0].width), ZERO)
    first = {
        key: zeros if given is None else step.ids(given).transpose(order)
        for key, given in zip(cells[0].state, (h, c), strict=False)
    }
    options = [cell.fused_options() for cell in cells]
    fresh = len(ids) > 1 and num_outputs < 3 and not any(each.any() for each in first.values())
    if fresh and options[0] and options[0] == options[-1]:
        y = _fused(step, cells, options[0], ids)
        last = [np.stack([y[0 if cell.backward else -1, at] for at, cell in enumerate(cells)])]
    else:
        sides = [
            _unrolled(step, cell, ids, {key: each[at] for key, each in first.items()})
            for at, cell in enumerate(cells)
        ]
        y = np.stack([side[0] for side in sides], axis=1)
        last = [np.stack([side[1][key] for side in sides]) for key in first]
    results = [y.transpose(2, 0, 1, 3) if layout else y, *(each.transpose(order) for each in last)]
    return [Traced(step, each) for each in results]


def _fused(step: Step, cells: list[Cell], options: Mapping[str, Any], ids: Array) -> Any:
    """From `[positions, rows, inputs]` to `[positions, directions, rows, width]`."""
    kind, name = cells[0].kind, step.name("within")
    direction = "both" if cells[1:] else "backward" if cells[0].backward else "forward"
    for cell, ending in zip(cells, ("_l0", "_l0_reverse"), strict=False):
        step.params |= {f"{name}.{kind}.{part}{ending}": w for part, w in cell.weights.items()}
    x = reshape(ids.shape if ids.shape[1] > 1 else ids.shape[::2])(step.gather(ids))
    y = within(getattr(fused, kind)(**options, direction=direction), name=name)(x)
    return step.new(y, (*ids.shape[:2], len(cells), cells[0].width)).swapaxes(1, 2)


def _unrolled(
    step: Step, cell: Cell, ids: Array, first: Mapping[str, Array]
) -> tuple[Array, dict[str, Array]]:
    if len(ids) > _MOST_UNROLLED:
        raise UnsupportedError(
            f"it runs over {len(ids):,} positions. With a first state, a last c or unusual "
            f"options, the limit is {_MOST_UNROLLED}."
        )
    params, outputs, last = cell.spelled_params(), np.empty((len(ids), *first["h"].shape), int), {}

    def layer(_: int, name: str) -> Layer:
        return step.dense(params[f"{name}.weight"], params[f"{name}.bias"])

    state = {key: shaped(step.gather(each), *each.shape) for key, each in first.items()}
    for at in range(len(ids))[:: -1 if cell.backward else 1]:
        state = dict(cell.step(shaped(step.gather(ids[at]), *ids.shape[1:]), state, layer))
        last = {key: step.new(each, first[key].shape) for key, each in state.items()}
        outputs[at] = last["h"]
    return outputs, last
