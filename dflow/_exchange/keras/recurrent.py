"""Keras's recurrent layers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from dflow._base.errors import UnsupportedError
from dflow._blueprint.blueprint import Blueprint
from dflow._exchange.building.cells import Cell, State
from dflow._exchange.building.functions import blend
from dflow._exchange.building.recurrence import Final, Recurrence, Start
from dflow._exchange.keras.call import Call, Signal, beyond_recurrence, class_of
from dflow._exchange.keras.weights import cell_of
from dflow._exchange.refusals import only
from dflow._layers.joins import add, multiply
from dflow._layers.scan import scan
from dflow._layers.stepwise import affine, columns
from dflow._layers.time import abbreviate, reverse

KINDS = {"SimpleRNN": "rnn", "LSTM": "lstm", "GRU": "gru", "CuDNNLSTM": "lstm", "CuDNNGRU": "gru"}
_MERGES = {
    "sum": add,
    "mul": multiply,
    "ave": lambda *sides: affine(0.5, 0)(add(*sides)),
}


@dataclass(frozen=True)
class _Settings:
    """What a layer says besides its cell."""

    sequences: bool
    state: bool
    backwards: bool
    zeroes: bool


def one_way(layer: str, call: Call) -> list[Signal]:
    settings, cell = _read(layer, call, backward=False)
    return _run(call, settings, [cell], "concat")


def bidirectional(call: Call) -> list[Signal]:
    forward = call.option("layer")
    sides = []
    for backward, layer in enumerate([forward, call.option("backward_layer") or forward]):
        inner = call.inner(layer["config"])
        sides.append(_read(class_of(layer), inner, bool(backward)))
        inner.finish()
    settings = sides[0][0]
    if call.context.version >= (2, 4):  # Earlier ones held the last output over masked steps.
        settings = replace(settings, zeroes=settings.sequences)
    return _run(call, settings, [cell for _, cell in sides], call.option("merge_mode", "concat"))


def _read(layer: str, call: Call, backward: bool) -> tuple[_Settings, Cell]:
    keys = ("return_sequences", "return_state", "go_backwards", "zero_output_for_mask")
    settings = _Settings(*(bool(call.option(key)) for key in keys))
    if call.option("stateful"):
        call.context.stateful.add(call.name)
    if layer != "RNN":
        return settings, _cell(layer, call, backward)
    config = call.option("cell")
    inner = call.inner(config["config"])
    cell = _cell(class_of(config).removesuffix("Cell"), inner, backward)
    inner.finish()
    return settings, cell


def _cell(layer: str, call: Call, backward: bool) -> Cell:
    only("cell", layer, *KINDS)
    kind = KINDS[layer]
    weights = cell_of(kind, call.weight(), call.weight(), call.weight_if("use_bias"))
    activation = call.function("activation", "tanh")
    gate = call.function("recurrent_activation", "sigmoid")
    functions = {
        "rnn": (activation,),
        "gru": (gate, activation),
        "lstm": (gate, activation, activation),
    }
    before = kind == "gru" and not call.option("reset_after", layer == "CuDNNGRU")
    return Cell(kind, weights, functions[kind], backward, "before" if before else "after")


def _run(call: Call, settings: _Settings, cells: Sequence[Cell], merge: str | None) -> list[Signal]:
    given = call.keywords.get("initial_state") or call.inputs[1:]
    # Keras 3 does not hand a layer its input's mask if it also gets a state.
    ignored = given and call.context.version >= (3,) and not call.keywords.get("mask")
    x, mask = call.x, None if ignored else call.mask()
    if settings.backwards:
        x, mask = reverse()(x), mask and reverse()(mask)
    recurrence = Recurrence(call.builder, x, cells, _starts(call, cells, given), call.name, mask)
    y = recurrence.output
    if mask and settings.zeroes:
        y = y * mask
    elif mask and given:
        y = y * _begun(mask)
    if not settings.sequences:
        y = abbreviate()(y if len(cells) == 1 else recurrence.output)
    results = [y]
    if merge != "concat":
        middle = cells[0].width
        results = [columns(0, middle)(y), columns(middle, y.width)(y)]
        results = [_MERGES[merge](*results)] if merge else results
    first = call.inputs[0]
    onward = beyond_recurrence(call, call.offered_mask)
    signals = [
        Signal(each, onward, first.one_step) if settings.sequences else Signal(each)
        for each in results
    ]
    finals = [Final(recurrence, at, key) for at, cell in enumerate(cells) for key in cell.state]
    return signals + [Signal(final) for final in finals if settings.state]


def _starts(call: Call, cells: Sequence[Cell], given: Sequence[Signal]) -> list[Start]:
    if given and len(given) != sum(len(cell.state) for cell in cells):
        raise UnsupportedError("its inputs after the first are not one state for each cell.")
    vectors = (s.source if isinstance(s.source, Final) else call.context.numbers(s) for s in given)
    return [dict(zip(cell.state, vectors, strict=False)) for cell in cells]


def _begun(mask: Blueprint) -> Blueprint:
    """0 until the first step that is not masked. Keras gives zeros there, not the first state."""

    def step(live: Blueprint, state: State) -> tuple[Blueprint, State]:
        begun = blend(live, live, state["begun"])
        return begun, {"begun": begun}

    return scan(step, state={"begun": 1})(mask)
