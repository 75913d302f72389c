"""The packages that only some features need."""

import importlib
from typing import Any

from dflow._base.errors import SetupError


def optional(module: str, extra: str) -> Any:
    """A module that one of the package's extras installs."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise SetupError(
            f"This needs {module}, which could not be imported ({error}). "
            f"Run `pip install {module}`, or install dflow with the extra [{extra}]."
        ) from None
