"""Turns a loss that is written as a function into a model with no parameters."""

import inspect
import warnings
from collections.abc import Callable
from typing import Any

from dflow._base import checks
from dflow._base.errors import OptionError, ShapeError
from dflow._blueprint import options
from dflow._blueprint.blueprint import Blueprint, graph_of
from dflow._blueprint.graph import Graph
from dflow._blueprint.node import Shape
from dflow._layers.inputs import sequence, vector
from dflow._layers.likelihoods import Likelihood
from dflow._model.model import Model, need_model

Dims = tuple[int, ...]
Function = Callable[[Any, Any], Any]


@checks.public
def trace_loss(
    function: Function,
    model: Model | Blueprint,
    *,
    target_shape: int | Dims | None = None,
    output: str | None = None,
) -> Model:
    """A loss function as a model that can be saved, for `loss=` or for Java's `Loss.of`.

    The result has no parameters, and its inputs are "prediction" and "target".

    function: takes those two as blueprints, and gives a number for each target value, or one for
        each row or step.
    model: the model or blueprint whose output the loss will score.
    target_shape: the shape of one row's or step's target; by default, the output's.
    output: the output's name, if there are several.

    >>> model = d.init(pipe(d.vector(3), d.dense(2)))
    >>> loss = d.trace_loss(lambda prediction, target: abs(prediction - target), model)
    >>> d.predict(loss, {"prediction": [[1, 5]], "target": [[2, 3]]})
    array([[1., 2.]], dtype=float32)
    """
    if not callable(function):
        raise checks.refuse("trace_loss: function", "a function of two blueprints", function)
    blueprint = model if isinstance(model, Blueprint) else need_model("trace_loss", model).blueprint
    outputs = graph_of(blueprint).outputs
    if output is None and len(outputs) == 1:
        output = next(iter(outputs))
    shape = outputs[checks.choice("trace_loss: output", output, outputs)].shape
    target = shape.dims
    if target_shape is not None:
        target = tuple(options.shape("trace_loss: target_shape", target_shape))
    return Model(trace(function, shape, target), {})


def check_function(function: Function) -> None:
    """Refuses what cannot be a loss, before there is a target to try it on."""
    if str(getattr(function, "__module__", "")).startswith("dflow._data.metrics."):
        raise OptionError(
            f"{name_of(function)} is a metric, which works on arrays. Give the loss by its name, "
            'as in loss="mse".'
        )
    if not takes_two(function):
        raise OptionError(
            f"A loss function takes two arguments, the prediction and the target, but "
            f"{name_of(function)} does not. If it makes a loss, call it first."
        )


def takes_two(function: Function) -> bool:
    try:
        inspect.signature(function).bind("prediction", "target")
    except TypeError:
        return False
    except ValueError:
        pass  # Some built-in functions do not tell their arguments.
    return True


def trace(function: Function, output: Shape, target: Dims) -> Blueprint:
    """Calls the function, once."""
    check_function(function)
    make = sequence if output.sequence else vector
    inputs = make(output.dims, name="prediction"), make(target, name="target")
    shapes = f"a prediction of shape {output.dims} and a target of shape {target}"
    with checks.located(f"the loss {name_of(function)}, given {shapes}"):
        result = function(*inputs)
        if not isinstance(result, Blueprint):
            fix = "Compute it from the two arguments, with operators and NumPy's functions."
            raise checks.refuse("The result", "a blueprint", result, fix)
        check_graph(graph_of(result), output, target)
    if not output.sequence and len(target) > len(output.dims) and target[1:] == output.dims:
        warnings.warn(
            f"The loss {name_of(function)} got {shapes}. If the target's first axis is time, the "
            "network must give a sequence too: leave out abbreviate() or pool().",
            stacklevel=checks.caller_level(),
        )
    return result


def check_graph(graph: Graph, output: Shape, target: Dims) -> None:
    """Refuses a traced loss that cannot score this output against such targets."""
    if graph.parameters:
        raise OptionError(
            f"A loss has no parameters, but this one has {next(iter(graph.parameters))!r}. Put "
            "what is to be learned in the network, and give it to the loss as part of the output."
        )
    if others := graph.inputs.keys() - {"prediction", "target"}:
        raise OptionError(
            f"A loss reads only 'prediction' and 'target', but this one reads {min(others)!r}. "
            "Put what else it needs in more columns of y."
        )
    if "prediction" not in graph.inputs:
        raise OptionError("This loss never reads the prediction, so nothing could learn from it.")
    if graph.named_outputs:
        raise OptionError("A loss has one result, got outputs(...). Add its parts up.")
    for name, node in graph.inputs.items():
        dims = output.dims if name == "prediction" else target
        if node.shape.ids or (node.shape.sequence, node.shape.dims) != (output.sequence, dims):
            raise ShapeError(
                f"This loss was traced for a {name} of {node.shape}, but the output is {output}. "
                "Trace it again for this model."
            )
    _check_result(graph, output, target)


def _check_result(graph: Graph, output: Shape, target: Dims) -> None:
    result = graph.root.shape
    if result.size != 1 and _squeezed(result.dims) != _squeezed(target):
        raise ShapeError(
            f"A loss gives a number for each target value, shape {target}, or one for each row or "
            f"step, but this one gives shape {result.dims}. Reduce it, as with np.mean(..., "
            "axis=-1), and check that the two shapes broadcast as you meant."
        )
    if result.sequence and (not output.sequence or any(n.outline.lengths for n in graph.nodes)):
        raise ShapeError(
            f"A loss keeps the steps of the output, {output}, but this one makes steps of its own. "
            "Reduce them, as with pool('mean')."
        )


def _squeezed(dims: Dims) -> Dims:
    return tuple(size for size in dims if size != 1)


def name_of(function: object) -> str:
    """A function's name, that of the function in a partial, or else that of its class."""
    if isinstance(function, Likelihood):
        return repr(function)
    inner = getattr(function, "func", function)
    return str(getattr(function, "__name__", getattr(inner, "__name__", type(function).__name__)))
