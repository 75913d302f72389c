"""Refuses arrays that memory cannot hold.

Linux grants more memory than it has, and kills the process that then writes to it. The rule that
foresees this is memory.json, which Java's FreeMemory reads too, for native buffers:

grain: smaller requests add up to so many bytes before the system is asked.
margin: a request must leave twice its size free, or so many bytes if that is less.
bounds: the machine, and each version of cgroups. A request must fit in all that apply.
    folder: where its files are.
    controller: the line of the file `cgroups` that names this process's group in that folder. The
        group and each of its parents is a bound.
    total, free: sums of bytes, as {file: {key: factor}}. A key starts the line with its number.
unlimited: a bound with so large a total does not apply, nor does one that cannot be read.
"""

import json
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dflow._base.errors import Error

ADVICE = "Use a smaller batch or model, or close scopes that are no longer needed."

_RULE = json.loads(Path(__file__).with_name("memory.json").read_bytes())
_FLOATS_IN_A_PAGE = 1024

_asked = 0


class OutOfMemoryError(Error, MemoryError):
    """A request is too large for the memory that is left."""


def translated(error: MemoryError) -> Error:
    """NumPy's or Python's error as dflow's."""
    if isinstance(error, Error):
        return error
    return OutOfMemoryError(f"Out of memory: {str(error) or 'an allocation failed'}. {ADVICE}")


def need(size: int) -> None:
    """Refuses so many bytes, about to be written, unless they fit with a margin."""
    global _asked
    _asked += size
    if _asked < _RULE["grain"]:
        return
    wanted, _asked = _asked + min(2 * _asked, _RULE["margin"]), 0
    if wanted > (free := min((free for _, free in _bounds()), default=math.inf)):
        raise OutOfMemoryError(
            f"Out of memory: {wanted >> 20:,} MB more were needed, and "
            f"{max(int(free), 0) >> 20:,} MB are free. {ADVICE}"
        )


def empty(*shape: int) -> NDArray[np.float32]:
    """Room for a result. A large one takes its pages now, so that later requests count them."""
    size = 4 * math.prod(shape)
    need(size)
    array = np.empty(shape, np.float32)
    if size >= _RULE["grain"]:
        array.ravel()[::_FLOATS_IN_A_PAGE] = 0
    return array


def limit() -> float:
    """The most bytes that this process could ever have, or infinity if that is not known."""
    return min((total for total, _ in _bounds()), default=math.inf)


def _bounds() -> Iterator[tuple[int, int]]:
    """The total and the free bytes of the machine, and of each cgroup that limits this process."""
    for bound in _RULE["bounds"]:
        for folder in _folders(bound):
            # A container may see only the top level, and a level with no limit may say "max".
            with suppress(OSError, LookupError, ValueError):
                if (total := _sum(folder, bound["total"])) < _RULE["unlimited"]:
                    yield total, _sum(folder, bound["free"])


def _folders(bound: dict[str, Any]) -> list[Path]:
    if "controller" not in bound:
        return [Path(bound["folder"])]
    try:
        group = Path(_find(rf"\d+:{bound['controller']}:/(.*)", _read(Path(_RULE["cgroups"]))))
    except (OSError, LookupError):
        return []
    return [bound["folder"] / level for level in (group, *group.parents)]


def _sum(folder: Path, terms: dict[str, dict[str, int]]) -> int:
    total = 0
    for file, factors in terms.items():
        text = _read(folder / file)
        total += sum(factor * int(_find(rf"{key} *(\d+)", text)) for key, factor in factors.items())
    return total


def _find(pattern: str, text: str) -> str:
    return str(re.findall(f"(?m)^{pattern}", text)[0])


def _read(file: Path) -> str:
    return file.read_text("latin-1")
