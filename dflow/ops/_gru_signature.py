"""What is known of the GRU cell without running it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from dflow._base import checks
from dflow._jvm import bridge
from dflow.ops._calling import LARGEST, Array

Shape = Sequence[int | None]

_UNKNOWN = -1


@checks.public
def gru_cell_shapes(shapes: Sequence[Shape]) -> list[tuple[int | None, ...]]:
    """The shapes of r, u, c and h, from those of x, h_last and the four weights.

    Each is `[batch, H]`. A batch size of None is unknown.

    >>> d.ops.gru_cell_shapes([(None, 3), (None, 2), (5, 4), (5, 2), (4,), (2,)])
    [(None, 2), (None, 2), (None, 2), (None, 2)]
    """
    frame = [_extents(shape) for shape in checks.items("shapes", shapes, "six shapes")]
    return [
        tuple(None if extent == _UNKNOWN else int(extent) for extent in shape)
        for shape in bridge.call_with("ops.Calls.gruCellShapes", frame)
    ]


@checks.public
def gru_cell_types(types: Sequence[DTypeLike]) -> list[np.dtype[Any]]:
    """The types of r, u, c and h, from those of the six inputs: x's, which must be floating point.

    >>> d.ops.gru_cell_types([np.float32] * 6)[0]
    dtype('float32')
    """
    names = [_type_name(each) for each in checks.items("types", types, "six types")]
    return [np.dtype(str(name)) for name in bridge.call("ops.Calls.gruCellTypes", names)]


@checks.public
def gru_cell_names() -> dict[str, str]:
    """The operator's name in each library. ONNX's GRU shares the name only: it takes a sequence.

    >>> d.ops.gru_cell_names()
    {'nd4j': 'gruCell', 'onnx': 'GRU', 'tensorflow': 'GRUBlockCell'}
    """
    pairs = bridge.call("ops.Calls.gruCellNames")
    return dict(sorted((str(library), str(name)) for library, name in pairs))


def _extents(shape: object) -> Array:
    extents = [
        _UNKNOWN if extent is None else checks.count("An extent", extent, _UNKNOWN, LARGEST)
        for extent in checks.items("Each of shapes", shape, "extents")
    ]
    return np.array(extents, np.int32)


def _type_name(given: Any) -> str:
    try:
        return str(np.dtype(given).name)
    except (TypeError, ValueError):
        raise checks.refuse("Each of types", "a NumPy type", given) from None
