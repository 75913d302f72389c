"""The public functions. Each imports its code and its framework only when it is called."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from numpy.typing import NDArray

from dflow._base import checks
from dflow._base.errors import OptionError
from dflow._base.extras import optional
from dflow._model.model import Model, need_model

Path = str | os.PathLike[str]


@checks.public
def from_torch(module: Any, example: Any) -> Model:
    """A PyTorch module as a model, with its layers and parameters under the module's names.

    example: what `forward` takes, or a tuple of its arguments. The module is run in evaluation
    mode on the example and on other sizes, and the model must give the same answers.

    The model takes `[batch, time, width]`, whatever order the module has. Arguments that are
    lengths or a first state become the `lengths=` and `state=` of `run`. What cannot be carried
    over exactly is an `UnsupportedError`.

    >>> import torch
    >>> model = d.from_torch(torch.nn.GRU(3, 8), torch.ones(10, 4, 3))  # Time comes first here.
    >>> d.predict(model, np.ones((2, 5, 3))).shape
    (2, 5, 8)
    """
    optional("torch", "torch")
    from dflow._exchange.pytorch.module import import_module

    return import_module(module, example)


@checks.public
def to_state_dict(model: Model, module: Any) -> dict[str, Any]:
    """The module's state dict with the model's parameters in it, for `module.load_state_dict`.

    Parameters have PyTorch's shapes, so a dense layer's weight is `[width, inputs]` in both. One
    that the module has no place for, such as a bias that it lacks, must do nothing.

    >>> import torch
    >>> module = torch.nn.Linear(3, 2)
    >>> model = d.from_torch(module, torch.ones(4, 3))
    >>> model = d.fit(model, np.ones((4, 3)), np.zeros((4, 2)), loss="mse")
    >>> module.load_state_dict(d.to_state_dict(model, module))
    <All keys matched successfully>
    """
    optional("torch", "torch")
    from dflow._exchange.pytorch.state_dict import state_dict

    return state_dict(need_model("to_state_dict", model), module)


@checks.public
def read_params(path: Path, key: str | None = None) -> dict[str, NDArray[Any]]:
    """The arrays in a safetensors, npz, PyTorch or Keras .h5 file, for `Model(blueprint, params)`.

    key: keeps what lies under this name, such as "model" or "state_dict.encoder", and takes that
    off the names. A checkpoint that holds just one state dict needs none.

    Keras's arrays get the names and shapes that dflow's layers have, and others keep theirs. Every
    floating type becomes float32. It needs no PyTorch, and runs nothing in the file as code.

    >>> np.savez("weights.npz", **{"net.dense.weight": np.ones((1, 2), np.float16)})
    >>> d.read_params("weights.npz", key="net")
    {'dense.weight': array([[1., 1.]], dtype=float32)}
    """
    from dflow._exchange.params import read_file

    return read_file(path, None if key is None else checks.name("read_params: key", key))


@checks.public
def from_keras(path: Path, *, masking: bool = True, stateful: bool = True) -> Model:
    """The model in a `.keras` or `.h5` file, as the Keras that saved it computes it.

    masking: False ignores `Masking` and `mask_zero`, so that the faster fused layers run. Then
    pass only the real steps of each sequence.
    stateful: False ignores which layers are stateful, so that a model with only some such imports.

    The model takes `[batch, time, width]`, as Keras does. It needs h5py and not Keras, and runs
    nothing in the file as code. What cannot be carried over exactly is an `UnsupportedError`.

    >>> import keras
    >>> keras.Sequential([keras.Input((None, 3)), keras.layers.GRU(8)]).save("model.keras")
    >>> d.predict(d.from_keras("model.keras"), np.ones((2, 5, 3))).shape
    (2, 8)
    """
    optional("h5py", "keras")
    from dflow._exchange.keras.network import import_file

    masking = checks.flag("from_keras: masking", masking)
    return import_file(path, masking, checks.flag("from_keras: stateful", stateful))


@checks.public
def from_onnx(
    path: Path,
    *,
    state: Mapping[str, str] | None = None,
    fixed: Mapping[str, Any] | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
) -> Model:
    """The sequence model in an ONNX file, for any batch size and length.

    The model takes `[batch, time, width]`, whatever order the graph has. Inputs that are lengths
    or a first state become the `lengths=` and `state=` of `run`, which also gives the last state.
    What cannot be carried over exactly is an `UnsupportedError`.

    state: for a graph that computes one step, each input that is fed back, with its output. The
        model runs the graph once for each step, from zeros. A step has the shape of the graph's
        input or output, less a leading axis of size 1.
    fixed: with `state`, constant values for some inputs.
    shapes: with `state`, the shapes of inputs that have free axes. A free batch axis is 1.

    >>> d.to_onnx(d.init(pipe(d.sequence(3), d.gru(8))), "model.onnx")
    >>> d.predict(d.from_onnx("model.onnx"), np.ones((2, 5, 3))).shape
    (2, 5, 8)
    """
    for option, given in ("state", state), ("fixed", fixed), ("shapes", shapes):
        if given is not None and not isinstance(given, Mapping):
            raise checks.refuse(f"from_onnx: {option}", "a dict by the name of an input", given)
    if state is None and (fixed or shapes):
        raise OptionError(
            "from_onnx: fixed and shapes are for a graph of one step. Pass state= too, which is {} "
            "if it has none."
        )
    optional("onnx", "onnx")
    from dflow._exchange.onnx.reading import import_file

    return import_file(path, state, fixed or {}, shapes or {})


@checks.public
def to_onnx(model: Model, path: Path, *, state: bool = False) -> None:
    """Writes a model as an ONNX file, with free batch and time axes.

    The graph's inputs are the model's, padded to `[batch, time, *shape]`, and then "lengths" as
    int64 `[batch]`; for several sequences, "NAME_lengths" for each. Outputs hold zeros past each
    length.

    state: adds an input for each entry of the state, such as "lstm.h", and an output "next.lstm.h".

    >>> model = d.init(pipe(d.sequence(3), d.gru(8)))
    >>> d.to_onnx(model, "model.onnx")
    >>> d.from_onnx("model.onnx") == model
    True
    """
    if isinstance(model, str | os.PathLike):
        raise OptionError("to_onnx takes the model first, and then the path.")
    optional("onnx", "onnx")
    from dflow._exchange.onnx.writing.file import export_file

    export_file(need_model("to_onnx", model), path, checks.flag("to_onnx: state", state))
