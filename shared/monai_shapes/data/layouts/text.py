"""Reading the text files that describe a data set: tables as spreadsheets save them, and JSON."""

import csv
import io
import json
import re
from collections import Counter
from pathlib import Path
from typing import Any

from ...errors import InputError
from ..masks.labels import structure_name

SEPARATORS = ",;\t|"
PADDING = r'(?:[^\S\n]|")*'

Rows = dict[int, dict[str, str]]  # by line number


def read_text(path: Path) -> str:
    from bs4 import UnicodeDammit  # Most data has no text file.

    try:
        text = UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "windows-1252"]).unicode_markup
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    return io.StringIO(text, newline=None).read()


def read_document(path: Path) -> Any:
    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(content := dict(pairs)) < len(pairs):
            raise ValueError(
                f"the key {Counter(key for key, _ in pairs).most_common(1)[0][0]!r} is given twice"
            )
        return content

    try:
        return json.loads(read_text(path), object_pairs_hook=without_repeats)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: it is not valid JSON: {error}") from error


def read_rows(path: Path, key: str) -> tuple[list[str], Rows]:
    """The column names, and the rows that are not empty. The header is the first row with a column `key`."""
    text, name = read_text(path), key.replace("_", r"[\W_]")
    start = re.search(rf"^(.*[{SEPARATORS}])?{PADDING}{name}{PADDING}([{SEPARATORS}]|$)", text, re.I | re.M)
    if not start:
        raise InputError(f"{path}: no row names a column `{key}`. Save it as CSV in UTF-8, with a header")
    above, table = text[: start.start()].count("\n"), text[start.start() :]
    try:
        separator = csv.Sniffer().sniff(table.partition("\n")[0].replace('"', ""), SEPARATORS).delimiter
        reader = csv.reader(io.StringIO(table), delimiter=separator, skipinitialspace=True)
        lines = {above + reader.line_num: [cell.strip() for cell in cells] for cells in reader}  # noqa: B035
    except csv.Error as error:
        raise InputError(f"{path}: it is not a table of several columns: {error}") from error
    names = lines.pop(min(lines))
    header = [name and structure_name(name) for name in names]
    if repeated := [name for name, count in Counter(header).items() if name and count > 1]:
        raise InputError(f"{path}: the column `{repeated[0]}` is there twice")
    if long := [line for line, cells in lines.items() if any(cells[len(header) :])]:
        raise InputError(
            f"{path}, line {long[0]}: it has more cells than the header; quote any {separator!r}"
        )
    rows = {line: cells for line, cells in lines.items() if any(cells) and cells != names}
    return header, {line: dict(zip(header, cells, strict=False)) for line, cells in rows.items()}
