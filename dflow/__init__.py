"""Functional dataflow for sequence models: composed in Python, run on the JVM."""

from dflow import dnnl, interop, ops, spark
from dflow._blueprint.blueprint import Blueprint
from dflow._blueprint.layer import Layer
from dflow._errors import (
    ClosedError,
    Error,
    FileError,
    FormatError,
    OptionError,
    SetupError,
    ShapeError,
    TrainingError,
)
from dflow._exchange.api import (
    from_keras,
    from_onnx,
    from_torch,
    read_params,
    to_onnx,
    to_state_dict,
)
from dflow._exchange.refusals import UnsupportedError
from dflow._file import load, save
from dflow._layers.combinators import chain, residual, shared
from dflow._layers.convolution import conv1d
from dflow._layers.inputs import category, sequence, tokens, vector
from dflow._layers.joins import add, concat, multiply, outputs, subtract
from dflow._layers.recurrent import final_state, gru, lstm, rnn
from dflow._layers.scan import scan
from dflow._layers.stepwise import (
    activation,
    affine,
    columns,
    dense,
    dropout,
    embedding,
    labels,
    layer_norm,
)
from dflow._layers.time import abbreviate, pool, repeat, reverse
from dflow._model import Model, cut, init
from dflow._objective.losses import Loss, quantile
from dflow._running.explanation import Explanation
from dflow._running.keyed import KeyedStreams
from dflow._running.network import Network
from dflow._running.predict import classify, predict
from dflow._running.pullback import Gradients, Pullback
from dflow._running.scope import Scope, memory, scope
from dflow._running.state import State
from dflow._running.stream import Stream
from dflow._training.checkpoint import Checkpoint
from dflow._training.loop import epochs, fit
from dflow._training.optimizers import Optimizer, adam, adamw, sgd
from dflow._training.schedules import Schedule, cosine_decay, linear_decay, step_decay, warmup

__all__ = [
    "Blueprint",
    "Checkpoint",
    "ClosedError",
    "Error",
    "Explanation",
    "FileError",
    "FormatError",
    "Gradients",
    "KeyedStreams",
    "Layer",
    "Loss",
    "Model",
    "Network",
    "Optimizer",
    "OptionError",
    "Pullback",
    "Schedule",
    "Scope",
    "SetupError",
    "ShapeError",
    "State",
    "Stream",
    "TrainingError",
    "UnsupportedError",
    "abbreviate",
    "activation",
    "adam",
    "adamw",
    "add",
    "affine",
    "category",
    "chain",
    "classify",
    "columns",
    "concat",
    "conv1d",
    "cosine_decay",
    "cut",
    "dense",
    "dnnl",
    "dropout",
    "embedding",
    "epochs",
    "final_state",
    "fit",
    "from_keras",
    "from_onnx",
    "from_torch",
    "gru",
    "init",
    "interop",
    "labels",
    "layer_norm",
    "linear_decay",
    "load",
    "lstm",
    "memory",
    "multiply",
    "ops",
    "outputs",
    "pool",
    "predict",
    "quantile",
    "read_params",
    "repeat",
    "residual",
    "reverse",
    "rnn",
    "save",
    "scan",
    "scope",
    "sequence",
    "sgd",
    "shared",
    "spark",
    "step_decay",
    "subtract",
    "to_onnx",
    "to_state_dict",
    "tokens",
    "vector",
    "warmup",
]
