"""Puts a model's parameters back under a module's names."""

from typing import Any

import numpy as np
import torch
from toolz import groupby

from dflow._base import checks
from dflow._base.errors import UnsupportedError
from dflow._exchange.building.builder import Array
from dflow._exchange.pytorch.following import layer_names
from dflow._model.model import Model


def state_dict(model: Model, module: Any) -> dict[str, Any]:
    checks.instance("to_state_dict: module", module, torch.nn.Module)
    state, spare = dict(module.state_dict()), dict(model.params)
    placed: dict[int, str] = {}
    keys = groupby(lambda pair: id(pair[1]), module.named_parameters(remove_duplicate=False))
    for layer, part in layer_names(module).items():
        if torch.nn.utils.parametrize.is_parametrized(part) or hasattr(part, "weight_g"):
            raise UnsupportedError(
                f"to_state_dict: {layer!r} has a parametrization, such as weight normalisation, "
                "and the model holds only its result. Remove that before you import the module."
            )
        ending = "_l0" * isinstance(part, torch.nn.RNNCellBase)
        for suffix, parameter in part.named_parameters(recurse=False):
            name = f"{layer}.{suffix}{ending}"
            name = name if name in spare else name.replace(".in_proj_", ".in_proj.")
            if name not in spare:
                continue
            twin = placed.setdefault(id(parameter), name)
            value = spare.pop(name)
            value = value if parameter.ndim else value.reshape(())
            if value.shape != parameter.shape or not np.array_equal(
                model.params[name], model.params[twin]
            ):
                fault = f"has the shape {list(value.shape)}" if twin == name else f"is not {twin!r}"
                raise UnsupportedError(f"to_state_dict: {name!r} {fault}, unlike the module's.")
            state |= {key: torch.tensor(value) for key, _ in keys[id(parameter)]}
    changed = [name for name, value in spare.items() if not _is_neutral(name, value)]
    if changed:
        raise UnsupportedError(
            f"to_state_dict: the module has no place for {changed}. If the import added them, as "
            "it adds biases, do not unfreeze them. If forward multiplies by a matrix that is "
            "computed or belongs to no layer, make that a Linear."
        )
    return state


def _is_neutral(name: str, value: Array) -> bool:
    """Whether a parameter does nothing: a bias of zeros, a scale of ones or an identity."""
    if "bias" in name.rpartition(".")[2]:
        return not value.any()
    identity = np.ones(len(value)) if value.ndim == 1 else np.eye(len(value))[..., None]
    return np.array_equal(value, identity)
