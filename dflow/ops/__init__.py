"""Operators from other libraries, with their meanings: ND4J's GRU cell and TensorFlow's cuDNN RNN.

They compute in float32, warn if given arrays of another type, and give results of the first array's
type.
"""

from dflow.ops._cudnn_params import (
    cudnn_rnn_canonical_to_params,
    cudnn_rnn_params_size,
    cudnn_rnn_params_to_canonical,
)
from dflow.ops._cudnn_rnn import cudnn_rnn, cudnn_rnn_backprop
from dflow.ops._gru_cell import gru_cell, gru_cell_backprop
from dflow.ops._gru_signature import gru_cell_names, gru_cell_shapes, gru_cell_types
from dflow.ops._gru_weights import GRUWeights
from dflow.ops._reserve import ReserveSpace

__all__ = [
    "GRUWeights",
    "ReserveSpace",
    "cudnn_rnn",
    "cudnn_rnn_backprop",
    "cudnn_rnn_canonical_to_params",
    "cudnn_rnn_params_size",
    "cudnn_rnn_params_to_canonical",
    "gru_cell",
    "gru_cell_backprop",
    "gru_cell_names",
    "gru_cell_shapes",
    "gru_cell_types",
]
