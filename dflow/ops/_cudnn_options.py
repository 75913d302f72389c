"""TensorFlow's options, as Java takes them. Only their types are checked here."""

from typing import Any

from dflow._base import checks
from dflow._base.errors import Error, OptionError
from dflow._jvm import bridge
from dflow.ops._calling import LARGEST


def read_options(
    rnn_mode: str,
    input_mode: str,
    direction: str,
    dropout: float,
    seed: int,
    seed2: int,
    num_proj: int,
    time_major: bool = True,
) -> Any:
    return _checked(
        "cudnnOptions",
        checks.name("rnn_mode", rnn_mode),
        checks.name("input_mode", input_mode),
        checks.name("direction", direction),
        checks.number("dropout", dropout),
        _integer("seed", seed),
        _integer("seed2", seed2),
        _integer("num_proj", num_proj),
        checks.flag("time_major", time_major),
    )


def read_stack(options: Any, num_layers: int, num_units: int, input_size: int) -> Any:
    return _checked(
        "cudnnStack",
        options,
        _integer("num_layers", num_layers),
        _integer("num_units", num_units),
        _integer("input_size", input_size),
    )


def _integer(subject: str, value: object) -> int:
    return checks.count(subject, value, -LARGEST - 1, LARGEST)


def _checked(method: str, *arguments: Any) -> Any:
    """Java has no type for OptionError, and raises its plain error for a bad option."""
    try:
        return bridge.call(f"ops.Calls.{method}", *arguments)
    except Error as error:
        if type(error) is not Error:
            raise
        raise OptionError(str(error)) from None
