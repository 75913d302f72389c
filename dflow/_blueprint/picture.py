"""A graph as inline SVG, with no script, style sheet or id.

Lines and text take the page's colour, and fills are translucent, so it suits any theme.
"""

import textwrap
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from html import escape

from dflow._blueprint.graph import Graph
from dflow._blueprint.layout import Place, arrange
from dflow._blueprint.node import INPUTS, Node
from dflow._blueprint.outlines import RECURRENT
from dflow._blueprint.table import (
    Row,
    describe_call,
    describe_parameters,
    describe_sources,
    describe_total,
    rows_of,
)

# A longer graph shows its two ends. The steps of all its scans have as many boxes again.
_MOST_BOXES = 64
_COLUMNS = 32

# In pixels, for a monospaced font of 12.
_LETTER, _LINE, _PADDING = 7.3, 15, 8

_GREY, _GREEN, _BLUE, _ORANGE = "#888888", "#2ca05a", "#3b82f6", "#e8912d"


@dataclass(frozen=True)
class Drawing:
    svg: str
    width: float
    height: float


@dataclass(frozen=True)
class Box:
    """`sources` are positions of earlier boxes. The edge from `initial` carries a state."""

    name: str
    lines: Sequence[str]
    colour: str
    sources: Sequence[int]
    initial: int | None = None
    tooltip: str = ""
    inside: Drawing | None = None

    @property
    def size(self) -> tuple[float, float]:
        width = _LETTER * max(map(_columns, [self.name, *self.lines]))
        height: float = _LINE * (1 + len(self.lines))
        if self.inside:
            width, height = max(width, self.inside.width), height + _PADDING + self.inside.height
        return width + 2 * _PADDING, height + 1.5 * _PADDING


def to_html(graph: Graph, notes: Sequence[str] = ()) -> str:
    """The picture, then the number of parameters and any notes."""
    drawing, total = _draw(_boxes(graph)), describe_total(graph)
    width, height = round(drawing.width + 4), round(drawing.height + 4)
    caption = "<br/>".join(map(escape, [total, *notes]))
    # The classes keep a notebook from typesetting what lies between dollar signs in a name.
    return (
        '<div class="tex2jax_ignore mathjax_ignore" style="font:12px monospace;margin:6px 0">'
        '<div style="max-height:900px;overflow:auto">'
        f'<svg xmlns="http://www.w3.org/2000/svg" role="img" aria-label="A network with {total}" '
        f'width="{width}" height="{height}" viewBox="-2 -2 {width} {height}" fill="currentColor" '
        f'font-family="monospace" font-size="12" style="max-width:none">{drawing.svg}</svg></div>'
        f'<div style="margin-top:6px">{caption}</div></div>'
    )


def _boxes(graph: Graph) -> list[Box]:
    """One for each layer and each named output, with the middle of a long graph as one."""
    layers = [row for row in rows_of(graph) if row.node.kind != "outputs"]
    named = list(graph.outputs.items()) if graph.named_outputs else []
    count = len(layers) + len(named)
    hidden = range(_MOST_BOXES // 4, count - _MOST_BOXES // 4) if count > _MOST_BOXES else range(0)
    order = {node: position for position, row in enumerate(layers) for node in row.members}

    def locate(nodes: Iterable[Node], reader: int) -> list[int]:
        """The boxes that hold the nodes, of those before the reader's."""
        positions = [order[node] for node in nodes if order.get(node, reader) < reader]
        if hidden:
            return [min(at, max(hidden.start, at - len(hidden) + 1)) for at in positions]
        return positions

    boxes, room = [], _MOST_BOXES
    for position in range(count):
        if position in hidden:
            if position == hidden.start:
                read = [each for row in layers[position : hidden.stop] for each in row.sources]
                read += [node for _, node in named[: max(0, hidden.stop - len(layers))]]
                sources = sorted(set(locate(read, position)))
                boxes.append(Box(f"{len(hidden):,} more", ["print() lists all"], _GREY, sources))
        elif position >= len(layers):
            name, node = named[position - len(layers)]
            boxes.append(Box(_clip(name), [], _GREEN, locate([node], position), tooltip=name))
        else:
            row, inside = layers[position], None
            if row.node.outline.step and room > 0:
                step = _boxes(row.node.outline.step)
                inside, room = _draw(step), room - len(step)
            boxes.append(_layer(graph, row, locate(row.sources, position), inside))
    return boxes


def _layer(graph: Graph, row: Row, sources: list[int], inside: Drawing | None) -> Box:
    node, name, call = row.node, row.name, describe_call(row.node.kind, row.node.options)
    started = node.options.get("initial", node.kind in RECURRENT and len(node.inputs) > 1)
    started = started or node.options.get("starts")
    # The edges show neither the order of the operands nor the constants among them.
    ordered = node.kind in ("concat", "subtract", "elementwise", "matmul") and len(node.inputs) > 1
    if ordered or (call.endswith("()") and len(sources) < len(row.sources)):
        call = f"{call.partition('(')[0]}({describe_sources(graph, row)})"
    wrapped = textwrap.wrap(call[:500], _COLUMNS, max_lines=3, placeholder=" …")
    lines = [] if call.endswith("()") and name.startswith(call[:-2]) else wrapped
    if started:
        lines.append(f"starts from {graph.names[node.inputs[1]]}")
    if parameters := describe_parameters(graph, row):
        lines.append(parameters if parameters.startswith("shares") else f"{parameters} parameters")
    colour = _BLUE if node.kind in RECURRENT else _ORANGE if parameters else _GREY
    return Box(
        _clip(name),
        [*map(_clip, lines), f"→ {node.shape}"],
        _GREEN if node.kind in INPUTS else colour,
        list(dict.fromkeys(sources)),
        sources[1] if started and sources[1:] and sources.count(sources[1]) == 1 else None,
        f"{name}: {call}",
        inside,
    )


def _draw(boxes: Sequence[Box]) -> Drawing:
    places, width, height = arrange([box.size for box in boxes], [box.sources for box in boxes])
    edges = [_edge(lane.above[0], lane, dashed=False) for lane in places[len(boxes) :]]
    shapes = []
    for box, place in zip(boxes, places, strict=False):
        initial = None if box.initial is None else places[box.initial]
        edges += [_edge(upper, place, upper.origin is initial) for upper in place.above]
        shapes.append(_box(box, place))
    lines = f'<g fill="none" stroke="currentColor" opacity=".65">{"".join(edges)}</g>'
    return Drawing(lines + "".join(shapes), width, height)


def _edge(upper: Place, lower: Place, dashed: bool) -> str:
    """Down to the bottom of its row, then across the gap, so that it passes behind no box."""

    def nearest(place: Place, x: float) -> float:
        return min(max(x, place.x - 0.35 * place.width), place.x + 0.35 * place.width)

    # It is upright wherever the two overlap, and lies towards the middle of the narrower.
    start = nearest(upper, min(upper, lower, key=lambda place: place.width).x)
    start = nearest(upper, nearest(lower, start))
    end = nearest(lower, start)
    stop = lower.top - (6 if lower.width else 0)
    middle = (upper.floor + stop) / 2
    path = (
        f'<path d="M{start:.0f} {upper.top + upper.height:.0f}V{upper.floor:.0f}'
        f'C{start:.0f} {middle:.0f} {end:.0f} {middle:.0f} {end:.0f} {stop:.0f}"'
        + ' stroke-dasharray="4 3"' * dashed
        + "/>"
    )
    head = f'<path d="M{end:.0f} {stop + 5:.0f}l-3 -5h6z" fill="currentColor"/>'
    return path + head if lower.width else path


def _box(box: Box, place: Place) -> str:
    opacity = 0.06 if box.inside else 0.15
    parts = [
        f"<title>{escape(_clip(box.tooltip or box.name, 300))}</title>",
        f'<rect width="{place.width:.0f}" height="{place.height:.0f}" rx="6" '
        f'fill="{box.colour}" fill-opacity="{opacity}" stroke="{box.colour}"/>',
    ]
    for number, line in enumerate([box.name, *box.lines], 1):
        style = 'opacity=".85"' if number > 1 else 'font-weight="bold"'
        parts.append(f'<text x="{_PADDING}" y="{_LINE * number + 2}" {style}>{escape(line)}</text>')
    if box.inside:
        left, top = (place.width - box.inside.width) / 2, place.height - box.inside.height
        parts.append(_moved(left, top - _PADDING, box.inside.svg))
    return _moved(place.x - place.width / 2, place.top, "".join(parts))


def _moved(x: float, y: float, svg: str) -> str:
    return f'<g transform="translate({x:.0f} {y:.0f})">{svg}</g>'


def _columns(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(each) in "WF" else 1 for each in text)


def _clip(text: str, most: int = _COLUMNS) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"
