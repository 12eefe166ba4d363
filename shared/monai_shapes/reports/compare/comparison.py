"""The result of comparing runs, laid out for a terminal, Markdown and LaTeX."""

import math
import textwrap
from dataclasses import dataclass

import pandas as pd

from ...metrics.measures import MEASURES, Measure
from ..text import BLANK, Table, number, printable, terminal_table

SHOWN = MEASURES | {"minutes": Measure("Minutes a fold", False, 1)}
HEADING = [
    "Run",
    "Measure",
    "Verdict",
    "Masks",
    "Baseline",
    "Mean",
    "Difference",
    "95% interval",
    "p",
    "p (folds)",
]
TEXT_COLUMNS = 3
EXPLANATION = (
    "Differences are paired by case. The intervals and p treat each group as one unit, and allow for the "
    'number of comparisons in the table. "Perhaps" means that it may be luck in training: p (folds) is above '
    "0.05, or there is only one fold."
)


@dataclass(frozen=True)
class Comparison:
    """`table` has a row for each run and measure, and the columns of comparison.csv."""

    title: str
    table: pd.DataFrame
    caveats: list[str]

    def __str__(self) -> str:
        table = terminal_table([HEADING, *self._cells()], text_columns=TEXT_COLUMNS)
        notes = [textwrap.fill(printable(note), 110) for note in (*self.caveats, EXPLANATION)]
        return "\n".join([printable(self.title), "", table, "", *notes])

    def markdown(self) -> str:
        return Table(HEADING, self._cells(), TEXT_COLUMNS).markdown(self.title, [*self.caveats, EXPLANATION])

    def latex(self) -> str:
        return Table(HEADING, self._cells(), TEXT_COLUMNS).latex(self.title, [*self.caveats, EXPLANATION])

    def _cells(self) -> list[list[str]]:
        return [_row_cells(row) for _, row in self.table.iterrows()]


def measure_title(row: pd.Series) -> str:
    return SHOWN[row["measure"]].title + (f" ({row['unit']})" if pd.notna(row["unit"]) else "")


def _row_cells(row: pd.Series) -> list[str]:
    decimals = SHOWN[row["measure"]].decimals
    difference, low, high = (number(row[c], decimals, signed=True) for c in ("difference", "low", "high"))
    return [
        row["run"],
        measure_title(row),
        *(BLANK if pd.isna(row[column]) else str(row[column]) for column in ("verdict", "masks")),
        *(number(row[column], decimals) for column in ("baseline_mean", "mean")),
        difference,
        BLANK if math.isnan(row["low"]) else f"{low} to {high}",
        *("<0.001" if row[column] < 0.001 else number(row[column]) for column in ("p", "p_folds")),
    ]
