"""The command line: python -m dflow doctor | show FILE | classpath."""

import argparse
import os
import platform
import sys
from importlib.metadata import version

import numpy as np

import dflow as d
from dflow._jvm import start
from dflow._running.scope import describe_device


def doctor(device: str) -> None:
    """Reports the set-up, and runs a small network."""
    print(f"dflow    {version('dflow')}")
    print(f"Python   {platform.python_version()} on {platform.platform()}")
    print(f"Java     {start.describe_java()}")
    print(f"CPU      {_try_device('cpu')}")
    try:
        print(f"GPU      {_try_device('cuda')}")
    except d.Error as error:
        if device == "cuda":
            raise
        print(f"GPU      none: {error}")
    print("An LSTM ran forward and backward.")


def _try_device(device: str) -> str:
    with d.scope(device=device) as scope:
        network = scope.compile(d.init(d.lstm(4)(d.sequence(3))))
        network.grad(np.ones((2, 5, 3)), np.ones((2, 5, 4)), loss="mse")
        return describe_device(scope)


def show(file: str) -> None:
    """Describes a model or checkpoint file."""
    print(d.load(file))


def classpath() -> None:
    """Prints the -cp value that a Java program needs."""
    print(os.pathsep.join(start.jars()))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m dflow")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for command in (doctor, show, classpath):
        commands.add_parser(command.__name__, help=command.__doc__).set_defaults(run=command)
    commands.choices["show"].add_argument("file", metavar="FILE")
    commands.choices["doctor"].add_argument(
        "--device", choices=("cpu", "cuda"), default="cpu", help="fail unless this one works"
    )
    arguments = vars(parser.parse_args())
    try:
        arguments.pop("run")(**arguments)
    except d.Error as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
