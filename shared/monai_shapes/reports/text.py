"""Numbers and tables as plain text."""

import math
from collections.abc import Sequence

BLANK = "–"


def number(value: float | None, decimals: int = 3, *, signed: bool = False) -> str:
    if value is None or math.isnan(value):
        return BLANK
    return f"{value:{'+' if signed else ''}z.{decimals}f}"


def printable(name: str) -> str:
    """The name without the control characters that would break a line or command a terminal."""
    return "".join(letter if letter.isprintable() else "?" for letter in name)


def shortened(name: str, length: int) -> str:
    """Printable, and without its middle if need be: names differ at their ends."""
    name, kept = printable(name), (length - 1) // 2
    return name if len(name) <= length else f"{name[:kept]}…{name[-kept:]}"


def terminal_table(rows: Sequence[Sequence[str]], *, text_columns: int) -> str:
    """The first row is the heading. The first `text_columns` are aligned left, and the others right."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    layout = "  ".join(f"{{:{'<' if i < text_columns else '>'}{width}}}" for i, width in enumerate(widths))
    return "\n".join(layout.format(*row) for row in cells)
