"""TensorFlow's CudnnRNNV3 and CudnnRNNBackpropV3."""

from typing import Any, NamedTuple

import numpy as np

from dflow._base import checks
from dflow._running.scope import Scope, handle_of
from dflow._running.scope import scope as open_scope
from dflow.ops._calling import Array, Operands, integers, need_scope
from dflow.ops._cudnn_options import read_options
from dflow.ops._reserve import ReserveSpace, read_reserve


class CudnnOutputs(NamedTuple):
    """What `cudnn_rnn` gives."""

    output: Array
    output_h: Array
    output_c: Array
    reserve_space: ReserveSpace | Array
    host_reserved: Array


class CudnnGradients(NamedTuple):
    """What `cudnn_rnn_backprop` gives."""

    input_backprop: Array
    input_h_backprop: Array
    input_c_backprop: Array
    params_backprop: Array


@checks.public
def cudnn_rnn(
    input: Any,
    input_h: Any,
    input_c: Any,
    params: Any,
    sequence_lengths: Any,
    rnn_mode: str = "lstm",
    input_mode: str = "linear_input",
    direction: str = "unidirectional",
    dropout: float = 0.0,
    seed: int = 0,
    seed2: int = 0,
    num_proj: int = 0,
    is_training: bool = True,
    time_major: bool = True,
    *,
    scope: Scope | None = None,
) -> CudnnOutputs:
    """A recurrent stack: `(output, output_h, output_c, reserve_space, host_reserved)`.

    input: `[time, batch, width]`.
    input_h: `[layers * directions, batch, num_proj or units]`.
    input_c: `[layers * directions, batch, units]`, and ignored unless `rnn_mode` is "lstm".
    params: flat, of length `cudnn_rnn_params_size`.
    sequence_lengths: `[batch]`.
    rnn_mode: "lstm", "gru", "rnn_tanh" or "rnn_relu".
    input_mode: "linear_input", "skip_input" or "auto_select".
    direction: "unidirectional" or "bidirectional".
    dropout: acts between layers, in training. The same two seeds give the same masks.
    time_major: if False, the first two extents of every sequence and state are swapped. As in
    TensorFlow, a state is reshaped and not transposed.

    `output` is `[time, batch, directions * (num_proj or units)]`, with zeros past each length.
    `output_h` and `output_c` are shaped like `input_h` and `input_c`.

    >>> x, h = np.ones((5, 2, 3), np.float32), np.zeros((1, 2, 4), np.float32)
    >>> params = np.ones(d.ops.cudnn_rnn_params_size(1, 4, 3), np.float32)
    >>> d.ops.cudnn_rnn(x, h, h, params, [5, 2]).output.shape
    (5, 2, 4)
    """
    options = read_options(
        rnn_mode, input_mode, direction, dropout, seed, seed2, num_proj, time_major
    )
    is_training = checks.flag("is_training", is_training)
    arrays = {"input": input, "input_h": input_h, "input_c": input_c, "params": params}
    operands = Operands("cudnn_rnn", arrays)
    operands.frame.append(integers("sequence_lengths", sequence_lengths))
    opened = open_scope() if scope is None else need_scope(scope)
    reserve = None
    try:
        operation = operands.prepare("cudnnRnn", handle_of(opened), options, is_training)
        output, output_h, output_c = operands.run(operation)
        if is_training:
            reserve = ReserveSpace(operation.reserve(), opened, owns_scope=scope is None)
    finally:
        if scope is None and reserve is None:
            opened.close()
    reserve_space = np.zeros((), output.dtype) if reserve is None else reserve
    return CudnnOutputs(output, output_h, output_c, reserve_space, np.zeros((), np.int8))


@checks.public
def cudnn_rnn_backprop(
    input: Any,
    input_h: Any,
    input_c: Any,
    params: Any,
    sequence_lengths: Any,
    output: Any,
    output_h: Any,
    output_c: Any,
    output_backprop: Any,
    output_h_backprop: Any,
    output_c_backprop: Any,
    reserve_space: ReserveSpace,
    host_reserved: Any,
    rnn_mode: str = "lstm",
    input_mode: str = "linear_input",
    direction: str = "unidirectional",
    dropout: float = 0.0,
    seed: int = 0,
    seed2: int = 0,
    num_proj: int = 0,
    time_major: bool = True,
    *,
    scope: Scope | None = None,
) -> CudnnGradients:
    """The gradients of `cudnn_rnn`'s input, input_h, input_c and params.

    Each gradient, given or returned, has its array's shape: `input_backprop` is
    `[time, batch, width]`, and so on.

    The inputs, outputs and options must be the forward pass's. A gradient of None means zeros.
    This runs in the reserve's scope, and leaves the reserve fit for another call. As in TensorFlow,
    `host_reserved` is not read.

    >>> x, h = np.ones((5, 2, 3), np.float32), np.zeros((1, 2, 4), np.float32)
    >>> inputs = x, h, h, np.ones(d.ops.cudnn_rnn_params_size(1, 4, 3), np.float32), [5, 2]
    >>> y, last_h, last_c, reserve, host = d.ops.cudnn_rnn(*inputs)
    >>> gradients = d.ops.cudnn_rnn_backprop(*inputs, y, last_h, last_c, y, h, h, reserve, host)
    >>> gradients.input_backprop.shape
    (5, 2, 3)
    """
    options = read_options(
        rnn_mode, input_mode, direction, dropout, seed, seed2, num_proj, time_major
    )
    reserve = read_reserve(reserve_space, scope)
    arrays = {
        "input": input,
        "input_h": input_h,
        "input_c": input_c,
        "params": params,
        "output": output,
        "output_h": output_h,
        "output_c": output_c,
        "output_backprop": output_backprop,
        "output_h_backprop": output_h_backprop,
        "output_c_backprop": output_c_backprop,
    }
    operands = Operands("cudnn_rnn_backprop", arrays)
    operands.frame.append(integers("sequence_lengths", sequence_lengths))
    return CudnnGradients(*operands.run(operands.prepare("cudnnRnnBackprop", options, reserve)))
