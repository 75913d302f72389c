"""The packages that only some features need."""

import importlib
from typing import Any

from dflow._base.errors import SetupError


def optional(module: str, extra: str | None = None) -> Any:
    """A module that dflow does not depend on, though one of its extras may install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        other_way = f", or install dflow with the extra [{extra}]" if extra else ""
        raise SetupError(
            f"This needs {module}, which could not be imported ({error}). "
            f"Run `pip install {module.partition('.')[0]}`{other_way}."
        ) from None
