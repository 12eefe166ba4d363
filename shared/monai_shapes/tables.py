"""The CSV files that the product writes. Names stay text, in a spreadsheet and when read back."""

import csv
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .files import atomic_path

if TYPE_CHECKING:
    import pandas as pd


TEXT_COLUMNS = ("case", "image", "structure")
# A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first.
FORMULA_START = r"('*[=+\-@\t\r])"

Row = dict[str, Any]


def write_table(table: "pd.DataFrame", path: Path) -> None:
    import pandas as pd

    text = [column for column in table if pd.api.types.is_string_dtype(table[column])]
    guarded = table.assign(**{c: table[c].str.replace(f"^{FORMULA_START}", r"'\1", regex=True) for c in text})
    with atomic_path(path) as partial:
        guarded.to_csv(partial, index=False)


def read_table(path: Path) -> "pd.DataFrame":
    import pandas as pd

    table = pd.read_csv(
        path,
        dtype=dict.fromkeys(TEXT_COLUMNS, str),
        keep_default_na=False,
        na_values=[""],
    )
    text = table.columns.intersection(TEXT_COLUMNS)
    return table.assign(**{c: table[c].str.replace(f"^'{FORMULA_START}", r"\1", regex=True) for c in text})


def write_rows(rows: Sequence[Row], path: Path, *, columns: Sequence[str] = ()) -> None:
    """As `write_table`, for commands that cannot wait for pandas. `columns` are those of an empty table."""
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(
            file, dict.fromkeys(name for row in rows for name in row) or columns, lineterminator=os.linesep
        )
        writer.writeheader()
        writer.writerows({name: _cell(name, value) for name, value in row.items()} for row in rows)


def read_rows(path: Path) -> list[Row]:
    """Every cell as text."""
    with path.open(newline="", encoding="utf-8") as file:
        return [
            row
            | {name: re.sub(f"^'{FORMULA_START}", r"\1", row[name]) for name in TEXT_COLUMNS if name in row}
            for row in csv.DictReader(file)
        ]


def _cell(column: str, value: Any) -> str:
    if column in TEXT_COLUMNS:
        return re.sub(f"^{FORMULA_START}", r"'\1", str(value))
    return "" if value is None or value != value else str(value)
