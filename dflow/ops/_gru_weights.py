"""The GRU cell's weights, and their form as a model's parameters."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from dflow._base import checks
from dflow._base.arrays import Floats, as_floats
from dflow._base.errors import OptionError, ShapeError

DEFAULT_NAME = "gru_cell"


class _Fields(NamedTuple):
    ru_weight: Any
    c_weight: Any
    ru_bias: Any
    c_bias: Any


class GRUWeights(_Fields):
    """The weights of `gru_cell`, for inputs of width I and a state of width H.

    ru_weight: `[I + H, 2H]`, the reset gate's columns and then the update gate's.
    c_weight: `[I + H, H]`. In both matrices the input's rows come first.
    ru_bias: `[2H]`.
    c_bias: `[H]`.

    >>> weights = d.ops.GRUWeights(np.ones((5, 4)), np.ones((5, 2)), np.ones(4), np.ones(2))
    >>> list(weights.to_params("cell"))
    ['cell_ru.weight', 'cell_c.weight', 'cell_ru.bias', 'cell_c.bias']
    """

    __slots__ = ()

    def __new__(cls, *arrays: Any, **named: Any) -> "GRUWeights":
        try:
            return super().__new__(cls, *arrays, **named)
        except TypeError:
            raise OptionError(
                f"GRUWeights takes {', '.join(cls._fields)}, each once. It got {len(arrays)} by "
                f"position and {list(named)} by name."
            ) from None

    @checks.public
    def to_params(self, name: str = DEFAULT_NAME) -> dict[str, Floats]:
        """These weights as the parameters of the cell with this name in a blueprint.

        They are those of two dense layers, whose matrices are the transposes: `[2H, I + H]` and
        `[H, I + H]`.
        """
        return {
            key: as_floats(field, data).T.copy()
            for key, field, data in zip(_keys(name), self._fields, self, strict=True)
        }

    @staticmethod
    @checks.public
    def from_params(params: Mapping[str, Any], name: str = DEFAULT_NAME) -> "GRUWeights":
        """The named cell's part of a model's parameters, or of their gradients."""
        if not isinstance(params, Mapping):
            raise checks.refuse("params", "a mapping", params, "Pass model.params.")
        for key in _keys(name):
            if key not in params:
                raise ShapeError(
                    f"The cell {name!r} has a parameter {key!r}, and params has none. "
                    f"{checks.hint(key, params)}"
                )
        return GRUWeights(*(as_floats(key, params[key]).T.copy() for key in _keys(name)))


def layer_names(name: str) -> tuple[str, str]:
    """The names of a cell's two dense layers."""
    checks.name("gru_cell: name", name)
    return f"{name}_ru", f"{name}_c"


def _keys(name: str) -> list[str]:
    return [f"{layer}.{part}" for part in ("weight", "bias") for layer in layer_names(name)]
