"""Refuses arrays that memory cannot hold. Java's FreeMemory does the same for native buffers.

Linux grants more memory than it has, and kills the process that then writes to it.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from dflow._base.errors import Error

ROOT = Path("/")
ADVICE = "Use a smaller batch or model, or close scopes that are no longer needed."

# Smaller requests add up to this before the system is asked, which takes about 0.1 ms.
_GRAIN = 8 << 20
_MARGIN = 64 << 20
_FLOATS_IN_A_PAGE = 1024

# By the controller's name in /proc/self/cgroup: its folder, the files of the limit and the use, and
# what starts the keys of memory.stat.
_CGROUPS = {
    "": ("sys/fs/cgroup", "memory.max", "memory.current", ""),
    "memory": ("sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
}
_NO_LIMIT = 2**60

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
    if _asked < _GRAIN:
        return
    wanted, _asked = _asked + min(2 * _asked, _MARGIN), 0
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
    if size >= _GRAIN:
        array.ravel()[::_FLOATS_IN_A_PAGE] = 0
    return array


def limit() -> float:
    """The most bytes that this process could ever have, or infinity if that is not known."""
    return min((total for total, _ in _bounds()), default=math.inf)


def _bounds() -> Iterator[tuple[int, int]]:
    """The total and the free bytes of the machine, and of each cgroup that limits this process."""
    with suppress(OSError, LookupError, ValueError):
        kilobytes = _figures(ROOT / "proc/meminfo")
        free = kilobytes["MemAvailable:"] + kilobytes["SwapFree:"]
        yield kilobytes["MemTotal:"] << 10, free << 10
        for line in (ROOT / "proc/self/cgroup").read_text("latin-1").splitlines():
            _, controller, group = line.split(":", 2)
            if controller in _CGROUPS:
                yield from _cgroups(Path(group.lstrip("/")), *_CGROUPS[controller])


def _cgroups(group: Path, mount: str, most: str, use: str, key: str) -> Iterator[tuple[int, int]]:
    for level in (group, *group.parents):
        folder = ROOT / mount / level
        # A container may see only the top level, and a level with no limit may say "max".
        with suppress(OSError, LookupError, ValueError):
            if (total := int((folder / most).read_bytes())) < _NO_LIMIT:
                figures = _figures(folder / "memory.stat")
                cached = figures[f"{key}active_file"] + figures[f"{key}inactive_file"]
                yield total, total - int((folder / use).read_bytes()) + cached


def _figures(file: Path) -> dict[str, int]:
    lines = map(str.split, file.read_text("latin-1").splitlines())
    return {words[0]: int(words[1]) for words in lines}
