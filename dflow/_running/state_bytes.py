"""A state's byte form, which Java reads and writes too. docs/file-format.md defines it."""

import io
import struct
import zlib
from collections.abc import Mapping

import numpy as np

from dflow._base.arrays import Floats
from dflow._base.checks import MAX_SIZE, is_stored_name
from dflow._base.errors import FormatError

_TAG = b"DFST"
_VERSION = 1
_DIGEST_BYTES = 32
_DAMAGED = "It is truncated or damaged."


def encode(digest: str, entries: Mapping[str, Floats]) -> bytes:
    names = sorted(entries)
    fields = [_TAG, _counts(_VERSION), bytes.fromhex(digest), _counts(len(names))]
    rows = 0
    for name in names:
        depth, rows, width = entries[name].shape
        text = name.encode("utf-16-le")
        fields += [_counts(len(text) // 2), text, _counts(depth, width)]
    content = b"".join([*fields, _counts(rows), *(entries[name].tobytes() for name in names)])
    return content + _counts(zlib.crc32(content))


def decode(content: bytes) -> tuple[str, int, dict[str, Floats]]:
    """The model's digest, the number of rows, and the entries."""
    source = io.BytesIO(content)

    def count() -> int:
        return int(struct.unpack("<I", source.read(4))[0])

    try:
        if source.read(len(_TAG)) != _TAG:
            raise _refusal("It is not a dflow state.")
        if (version := count()) != _VERSION:
            raise _refusal(
                f"It has format version {version}, and this dflow reads {_VERSION}. Upgrade dflow."
            )
        if content[-4:] != _counts(zlib.crc32(content[:-4])):
            raise _refusal(_DAMAGED)
        digest = source.read(_DIGEST_BYTES).hex()
        extents = [
            (source.read(2 * count()).decode("utf-16-le"), count(), count()) for _ in range(count())
        ]
        rows = count()
        if not _holds_together(extents, rows, len(content) - 4 - source.tell()):
            raise _refusal(_DAMAGED)
        entries = {
            name: np.frombuffer(source.read(4 * depth * rows * width), "<f4").reshape(
                depth, rows, width
            )
            for name, depth, width in extents
        }
        return digest, rows if entries else 0, entries
    except FormatError:
        raise
    except (struct.error, ValueError):
        raise _refusal(_DAMAGED) from None


def _holds_together(extents: list[tuple[str, int, int]], rows: int, bytes_left: int) -> bool:
    names = [name for name, _, _ in extents]
    sizes = [depth * width for _, depth, width in extents]
    return (
        all(map(is_stored_name, names))
        and names == sorted(set(names))
        and all(sizes)
        and sum(sizes) <= MAX_SIZE
        and rows < 2**31
        and 4 * rows * sum(sizes) == bytes_left
    )


def _counts(*values: int) -> bytes:
    return struct.pack(f"<{len(values)}I", *values)


def _refusal(reason: str) -> FormatError:
    return FormatError(f"Cannot load the state. {reason}")
