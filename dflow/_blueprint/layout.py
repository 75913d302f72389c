"""Where the boxes of a graph go: in rows from the top, with every edge passing between boxes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import fmean

_ROW_GAP = 24
_BOX_GAP = 20
_LANE_GAP = 12
_SWEEPS = 30


@dataclass(eq=False)
class Place:
    """A box, or with no width a lane, by which an edge crosses a row. `x` is its middle."""

    width: float = 0
    height: float = 0
    above: list[Place] = field(default_factory=list)
    below: list[Place] = field(default_factory=list)
    x: float = 0
    top: float = 0
    floor: float = 0  # The bottom of the tallest box in its row.

    @property
    def origin(self) -> Place:
        """The box whose value this carries."""
        return self if self.width else self.above[0].origin


def arrange(
    sizes: Sequence[tuple[float, float]], sources: Sequence[Sequence[int]]
) -> tuple[list[Place], float, float]:
    """A place for each box and then the lanes, and the width and height of it all.

    Each box's sources are positions of earlier boxes.
    """
    boxes = [Place(*size) for size in sizes]
    depths = _depths(sources)
    rows: list[list[Place]] = [[] for _ in range(max(depths) + 1)]
    # The edges that leave one box share their lanes.
    trails = [[box] for box in boxes]
    for box, depth, own in zip(boxes, depths, sources, strict=True):
        rows[depth].append(box)
        for source in own:
            trail, span = trails[source], depth - depths[source]
            while len(trail) < span:
                trail.append(_join(trail[-1], Place()))
                rows[depths[source] + len(trail) - 1].append(trail[-1])
            _join(trail[span - 1], box)
    _untangle(rows)
    places = [*boxes, *(lane for trail in trails for lane in trail[1:])]
    for _ in range(_SWEEPS):
        for row in [*rows, *reversed(rows)]:
            _settle(row)
    left = min(place.x - place.width / 2 for place in places)
    top = 0.0
    for row in rows:
        floor = top + max(place.height for place in row)
        for place in row:
            place.x, place.top, place.floor = place.x - left, top, floor
        top = floor + _ROW_GAP + min(3 * len(row), _ROW_GAP)
    return places, max(place.x + place.width / 2 for place in places), floor


def _join(upper: Place, lower: Place) -> Place:
    upper.below.append(lower)
    lower.above.append(upper)
    return lower


def _depths(sources: Sequence[Sequence[int]]) -> list[int]:
    """Each box's row: just above its first reader, or for a result, just below its sources."""
    depths: list[int] = []
    for own in sources:
        depths.append(1 + max((depths[source] for source in own), default=-1))
    latest: dict[int, int] = {}
    for box in reversed(range(len(sources))):
        depths[box] = latest.get(box, depths[box])
        for source in sources[box]:
            latest[source] = min(latest.get(source, len(sources)), depths[box] - 1)
    return depths


def _untangle(rows: list[list[Place]]) -> None:
    """Orders each row by where its neighbours are, so that few edges cross."""

    def sort(row: list[Place], side: str) -> None:
        row.sort(key=lambda place: fmean(each.x for each in getattr(place, side) or [place]))
        number(row)

    def number(row: list[Place]) -> None:
        for position, place in enumerate(row):
            place.x = (position + 0.5) / len(row)

    for row in rows:
        number(row)
    for _ in range(4):
        for row in reversed(rows):
            sort(row, "below")
        for row in rows:
            sort(row, "above")


def _settle(row: list[Place]) -> None:
    """Moves a row's places towards their neighbours, keeping their order and their distance."""
    offsets = [0.0]
    for left, right in pairwise(row):
        gap = _BOX_GAP if left.width or right.width else _LANE_GAP
        offsets.append(offsets[-1] + (left.width + right.width) / 2 + gap)
    # Isotonic regression: places that would collide form a group, which moves as one.
    groups: list[tuple[float, float, int]] = []
    for place, offset in zip(row, offsets, strict=True):
        # A chain of boxes runs straight, and so does a lane. The bends come where the two meet.
        pulls = [
            (1.0 if bool(each.width) == bool(place.width) else 0.02, each.x)
            for each in [*place.above, *place.below] or [place]
        ]
        weight, count = sum(pull for pull, _ in pulls), 1
        total = sum(pull * (x - offset) for pull, x in pulls)
        while groups and groups[-1][0] / groups[-1][1] > total / weight:
            before = groups.pop()
            total, weight, count = total + before[0], weight + before[1], count + before[2]
        groups.append((total, weight, count))
    starts = [total / weight for total, weight, count in groups for _ in range(count)]
    for place, offset, start in zip(row, offsets, starts, strict=True):
        place.x = start + offset
