"""Functional dataflow for sequence models: composed in Python, run on the JVM.

Start from an input such as `sequence`, apply layers, then `init`, `fit`, `predict` and `save`.
The examples in each name's help assume:

    import dflow as d
    import numpy as np
    from toolz import pipe
"""

from dflow import _released, dnnl, interop, ops, pretrained, spark
from dflow._base.errors import (
    ClosedError,
    Error,
    FileError,
    FormatError,
    OptionError,
    SetupError,
    ShapeError,
    TrainingError,
    UnsupportedError,
)
from dflow._blueprint.blueprint import Blueprint
from dflow._blueprint.layer import Layer
from dflow._data.metrics.classes import accuracy, confusion_matrix, perplexity, precision_recall_f1
from dflow._data.metrics.confusion import ConfusionMatrix
from dflow._data.metrics.entities import entity_scores
from dflow._data.metrics.errors import coverage, mae, mse, pinball, rmse
from dflow._data.metrics.scaled import mase
from dflow._data.pipelines.batching import batches, shuffle
from dflow._data.pipelines.source import Source
from dflow._data.pipelines.splits import Fold, backtest, split
from dflow._data.pipelines.windowing import windows
from dflow._data.pipelines.windows import Windows
from dflow._exchange.api import (
    from_keras,
    from_onnx,
    from_torch,
    read_params,
    to_onnx,
    to_state_dict,
)
from dflow._forecasting.calibration import calibrate
from dflow._forecasting.forecast import forecast
from dflow._layers.arithmetic import parameter, stop_gradient
from dflow._layers.attention import attention
from dflow._layers.axes import reshape
from dflow._layers.centering import centered
from dflow._layers.combinators import block, branch, chain, residual, shared
from dflow._layers.convolution import conv1d
from dflow._layers.crf import crf
from dflow._layers.inputs import category, sequence, tokens, vector
from dflow._layers.joins import add, concat, multiply, outputs, subtract
from dflow._layers.likelihoods import Likelihood, gaussian, negative_binomial, student_t
from dflow._layers.linear_recurrences import lru, mamba, min_gru
from dflow._layers.recurrent import final_state, gru, lstm, rnn
from dflow._layers.scaling import standardize, unstandardize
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
from dflow._layers.text import characters, vocabulary, word_feature
from dflow._layers.time import abbreviate, pool, repeat, reverse, unflatten
from dflow._layers.within import within
from dflow._model.checkpoint import Checkpoint
from dflow._model.editing import cut, extend, tap
from dflow._model.file import load, save
from dflow._model.freezing import unfreeze
from dflow._model.model import Model, init
from dflow._model.vectors import with_vectors
from dflow._plots.forecast import plot_forecast
from dflow._plots.heat_maps import plot_attention, plot_confusion, plot_states
from dflow._plots.history import plot_history
from dflow._running.attention import attention_weights
from dflow._running.decoding import Generated
from dflow._running.explanation import Explanation
from dflow._running.keyed import KeyedStreams
from dflow._running.network import Network
from dflow._running.objective.losses import Loss, quantile
from dflow._running.objective.tracing import trace_loss
from dflow._running.predict import classify, generate, predict
from dflow._running.pullback import Gradients, Pullback
from dflow._running.scope import Scope, memory, scope
from dflow._running.state import State
from dflow._running.stream import Stream
from dflow._running.updates.optimizers import Optimizer, adam, adamw, sgd
from dflow._running.updates.schedules import (
    Schedule,
    cosine_decay,
    linear_decay,
    step_decay,
    warmup,
)
from dflow._running.updates.training import Training
from dflow._training.evaluation import evaluate
from dflow._training.loop import epochs, fit

__all__ = [
    "Blueprint",
    "Checkpoint",
    "ClosedError",
    "ConfusionMatrix",
    "Error",
    "Explanation",
    "FileError",
    "Fold",
    "FormatError",
    "Generated",
    "Gradients",
    "KeyedStreams",
    "Layer",
    "Likelihood",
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
    "Source",
    "State",
    "Stream",
    "Training",
    "TrainingError",
    "UnsupportedError",
    "Windows",
    "abbreviate",
    "accuracy",
    "activation",
    "adam",
    "adamw",
    "add",
    "affine",
    "attention",
    "attention_weights",
    "backtest",
    "batches",
    "block",
    "branch",
    "calibrate",
    "category",
    "centered",
    "chain",
    "characters",
    "classify",
    "columns",
    "concat",
    "confusion_matrix",
    "conv1d",
    "cosine_decay",
    "coverage",
    "crf",
    "cut",
    "dense",
    "dnnl",
    "dropout",
    "embedding",
    "entity_scores",
    "epochs",
    "evaluate",
    "extend",
    "final_state",
    "fit",
    "forecast",
    "from_keras",
    "from_onnx",
    "from_torch",
    "gaussian",
    "generate",
    "gru",
    "init",
    "interop",
    "labels",
    "layer_norm",
    "linear_decay",
    "load",
    "lru",
    "lstm",
    "mae",
    "mamba",
    "mase",
    "memory",
    "min_gru",
    "mse",
    "multiply",
    "negative_binomial",
    "ops",
    "outputs",
    "parameter",
    "perplexity",
    "pinball",
    "plot_attention",
    "plot_confusion",
    "plot_forecast",
    "plot_history",
    "plot_states",
    "pool",
    "precision_recall_f1",
    "predict",
    "pretrained",
    "quantile",
    "read_params",
    "repeat",
    "reshape",
    "residual",
    "reverse",
    "rmse",
    "rnn",
    "save",
    "scan",
    "scope",
    "sequence",
    "sgd",
    "shared",
    "shuffle",
    "spark",
    "split",
    "standardize",
    "step_decay",
    "stop_gradient",
    "student_t",
    "subtract",
    "tap",
    "to_onnx",
    "to_state_dict",
    "tokens",
    "trace_loss",
    "unflatten",
    "unfreeze",
    "unstandardize",
    "vector",
    "vocabulary",
    "warmup",
    "windows",
    "with_vectors",
    "within",
    "word_feature",
]

# Help, tracebacks and pickles then say dflow.Model, and not which private file holds it.
for _name in __all__:
    if isinstance(globals()[_name], type):
        globals()[_name].__module__ = __name__

_released.install()
