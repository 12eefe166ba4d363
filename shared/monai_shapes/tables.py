"""The CSV files that the product writes. Names stay text, in a spreadsheet and when read back."""

from pathlib import Path

import pandas as pd

from .files import atomic_path

TEXT_COLUMNS = ("case", "image", "structure")
# A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first.
FORMULA_START = r"('*[=+\-@\t\r])"


def write_table(table: pd.DataFrame, path: Path) -> None:
    text = [column for column in table if pd.api.types.is_string_dtype(table[column])]
    guarded = table.assign(**{c: table[c].str.replace(f"^{FORMULA_START}", r"'\1", regex=True) for c in text})
    with atomic_path(path) as partial:
        guarded.to_csv(partial, index=False)


def read_table(path: Path) -> pd.DataFrame:
    table = pd.read_csv(
        path,
        dtype=dict.fromkeys(TEXT_COLUMNS, str),
        keep_default_na=False,
        na_values=[""],
    )
    text = table.columns.intersection(TEXT_COLUMNS)
    return table.assign(**{c: table[c].str.replace(f"^'{FORMULA_START}", r"\1", regex=True) for c in text})
