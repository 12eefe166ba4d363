"""Numbers and tables as text: plain, Markdown and LaTeX. A user's names stay text in each."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

BLANK = "–"
_LATEX = {letter: f"\\{letter}" for letter in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': "''",
    "[": "{[}",  # These two would be read as options of the line break before them.
    "*": "{*}",
    BLANK: "--",
    "±": r"$\pm$",
    "²": r"$^2$",
}


@dataclass(frozen=True)
class Table:
    """The first `text_columns` are aligned left, and the others right."""

    heading: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: int = 1

    def markdown(self, title: str, notes: Sequence[str]) -> str:
        rows = [list(map(markdown_text, row)) for row in (self.heading, *self.rows)]
        rows.insert(1, [":--"] * self.text_columns + ["--:"] * (len(self.heading) - self.text_columns))
        table = "\n".join(f"| {' | '.join(row)} |" for row in rows)
        return "\n\n".join([markdown_text(title), table, *map(markdown_text, notes)]) + "\n"

    def latex(self, title: str, notes: Sequence[str]) -> str:
        """A tabular that needs no package, after comments from which to write its caption."""
        heading, *rows = (" & ".join(map(_latex_text, row)) + r" \\" for row in (self.heading, *self.rows))
        comments = [f"% {printable(line)}" for line in (title, *notes)]
        begin = rf"\begin{{tabular}}{{{('l' * self.text_columns).ljust(len(self.heading), 'r')}}}"
        return "\n".join(
            [*comments, begin, r"\hline", heading, r"\hline", *rows, r"\hline", r"\end{tabular}", ""]
        )


def number(value: float | None, decimals: int = 3, *, signed: bool = False) -> str:
    if value is None or math.isnan(value):
        return BLANK
    return f"{value:{'+' if signed else ''}z.{decimals}f}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def listing(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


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


def markdown_text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&$~])", r"\\\1", printable(text))


def _latex_text(text: str) -> str:
    return re.sub(r"(?<![^\s(])-(?=\d)", "$-$", printable(text).translate(str.maketrans(_LATEX)))
