"""Tables as plain text."""

from collections.abc import Sequence


def align(rows: Sequence[Sequence[str]], numbers: int) -> list[str]:
    """Rows as lines of columns, the last `numbers` of them set to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    sides = "<" * (len(widths) - numbers) + ">" * numbers
    formats = [f"{side}{width}" for side, width in zip(sides, widths, strict=True)]
    return ["  ".join(map(format, row, formats)).rstrip() for row in rows]
