"""The flat `params` of `cudnn_rnn`: its size, and its form as one array for each gate."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from dflow._base import checks
from dflow.ops._calling import Array, Operands
from dflow.ops._cudnn_options import read_options, read_stack


class CanonicalParams(NamedTuple):
    """One array for each gate, ordered by layer and then by direction."""

    weights: list[Array]
    biases: list[Array]


@checks.public
def cudnn_rnn_params_size(
    num_layers: int,
    num_units: int,
    input_size: int,
    *,
    rnn_mode: str = "lstm",
    input_mode: str = "linear_input",
    direction: str = "unidirectional",
    dropout: float = 0.0,
    seed: int = 0,
    seed2: int = 0,
    num_proj: int = 0,
) -> int:
    """The length of `params`, which has no padding. The options are those of `cudnn_rnn`.

    It counts the values in the arrays of `cudnn_rnn_params_to_canonical`: here `[4, 3]`, `[4, 4]`
    and twice `[4]` for each of three gates.

    >>> d.ops.cudnn_rnn_params_size(1, 4, 3, rnn_mode="gru")
    108
    """
    options = read_options(rnn_mode, input_mode, direction, dropout, seed, seed2, num_proj)
    return int(read_stack(options, num_layers, num_units, input_size).size())


@checks.public
def cudnn_rnn_params_to_canonical(
    num_layers: int,
    num_units: int,
    input_size: int,
    params: Any,
    *,
    rnn_mode: str = "lstm",
    input_mode: str = "linear_input",
    direction: str = "unidirectional",
    dropout: float = 0.0,
    seed: int = 0,
    seed2: int = 0,
    num_proj: int = 0,
) -> CanonicalParams:
    """Splits `params`, or its gradient, into `(weights, biases)`.

    Each layer and direction adds to the weights every gate's input matrix, every gate's state
    matrix, and any projection; and to the biases every gate's input bias, then every gate's state
    bias. The gates are i, f, g, o for an LSTM and r, z, n for a GRU. A first layer that skips its
    input has no input matrices.

    With H units and P = `num_proj` or H, an input matrix is `[H, input_size]` in the first layer
    and `[H, directions * P]` above, a state matrix `[H, P]`, a projection `[P, H]` and a bias
    `[H]`.

    >>> params = np.ones(36, np.float32)
    >>> weights, biases = d.ops.cudnn_rnn_params_to_canonical(1, 4, 3, params, rnn_mode="rnn_tanh")
    >>> [array.shape for array in weights + biases]
    [(4, 3), (4, 4), (4,), (4,)]
    """
    options = read_options(rnn_mode, input_mode, direction, dropout, seed, seed2, num_proj)
    stack = read_stack(options, num_layers, num_units, input_size)
    operands = Operands("cudnn_rnn_params_to_canonical", {"params": params})
    arrays = operands.run(operands.prepare("paramsToCanonical", stack))
    count = len(stack.weights())
    return CanonicalParams(arrays[:count], arrays[count:])


@checks.public
def cudnn_rnn_canonical_to_params(
    num_layers: int,
    num_units: int,
    input_size: int,
    weights: Sequence[Any],
    biases: Sequence[Any],
    *,
    rnn_mode: str = "lstm",
    input_mode: str = "linear_input",
    direction: str = "unidirectional",
    dropout: float = 0.0,
    seed: int = 0,
    seed2: int = 0,
    num_proj: int = 0,
) -> Array:
    """The inverse of `cudnn_rnn_params_to_canonical`, which gives the arrays' order and shapes.

    The result is `[cudnn_rnn_params_size]`.

    >>> weights, biases = [[[1]], [[2]]], [[3], [4]]
    >>> d.ops.cudnn_rnn_canonical_to_params(1, 1, 1, weights, biases, rnn_mode="rnn_tanh")
    array([1., 2., 3., 4.], dtype=float32)
    """
    options = read_options(rnn_mode, input_mode, direction, dropout, seed, seed2, num_proj)
    stack = read_stack(options, num_layers, num_units, input_size)
    matrices = _numbered("weights", weights)
    operands = Operands("cudnn_rnn_canonical_to_params", matrices | _numbered("biases", biases))
    return operands.run(operands.prepare("canonicalToParams", stack, len(matrices)))[0]


def _numbered(subject: str, arrays: object) -> dict[str, Any]:
    members = checks.items(subject, arrays, "arrays")
    return {f"{subject}[{index}]": array for index, array in enumerate(members)}
