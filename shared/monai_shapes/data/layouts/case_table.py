"""`cases.csv`, as spreadsheets save it: a column `image`, one for each structure, and optional ones."""

import csv
import io
import re
from collections import Counter
from pathlib import Path

from charset_normalizer import from_bytes

from ...errors import InputError
from ..formats.reading import image_suffix
from ..masks.meaning import UNNAMED
from .listing import Entry, Listing, find_file, fold_case, is_image, structure_name

SEPARATORS = ",;\t|"
ENCODINGS = ["utf_8", "utf_16", "cp1252"]
PADDING = r'(?:[^\S\n]|")*'
HEADER = re.compile(rf"^(.*[{SEPARATORS}])?{PADDING}image{PADDING}([{SEPARATORS}]|$)", re.I | re.M)
GROUP_COLUMN = re.compile(r"(group|patient|subject)[_-]?(id)?")
SPACING_COLUMN = re.compile(r"(?:pixel_?)?spacing(?:_?([xy]))?(?:_mm)?")
UNNAMED_COLUMNS = ("mask", "label", "segmentation")
ABSENT = "none"


def case_table(folder: Path) -> Listing | None:
    path = find_file(folder, "cases.csv")
    return case_table_file(path) if path else None


def case_table_file(path: Path) -> Listing:
    header, rows = _read_rows(path)
    listing = Listing("cases.csv", path.parent)
    optional = [c for c in header if c == "fold" or GROUP_COLUMN.fullmatch(c) or SPACING_COLUMN.fullmatch(c)]
    others = [column for column in header if column and column not in ("image", *optional)]
    structures = [c for c in others if any(_names_a_mask(row.get(c, ""), listing) for row in rows.values())]
    if not rows:
        raise InputError(f"{path}: it has no rows below the header")
    if not structures:
        raise InputError(f"{path}: no column beside `image` names mask files; add one for each structure")
    if len(groups := [column for column in optional if GROUP_COLUMN.fullmatch(column)]) > 1:
        raise InputError(f"{path}: both {' and '.join(groups)} could be the groups; keep one")
    if unused := [column for column in others if column not in structures]:
        listing.notes.append(f"These columns of the table are not used: {', '.join(unused)}.")
    for line, row in rows.items():
        try:
            listing.entries.append(_entry(row, structures, listing))
        except ValueError as error:
            listing.problems.append(f"{path}, line {line}: {error}")
    return listing


def _read_rows(path: Path) -> tuple[list[str], dict[int, dict[str, str]]]:
    """The column names, and the rows that are not empty by their line number."""
    try:
        decoded = from_bytes(path.read_bytes(), cp_isolation=ENCODINGS, threshold=1.0).best()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    text = io.StringIO(str(decoded or ""), newline=None).read()
    start = HEADER.search(text)
    if not start:
        raise InputError(f"{path}: no row names a column `image`. Save it as CSV in UTF-8, with a header")
    above, table = text[: start.start()].count("\n"), text[start.start() :]
    try:
        separator = csv.Sniffer().sniff(table.partition("\n")[0].replace('"', ""), SEPARATORS).delimiter
        reader = csv.reader(io.StringIO(table), delimiter=separator, skipinitialspace=True)
        lines = {above + reader.line_num: [cell.strip() for cell in cells] for cells in reader}  # noqa: B035
    except csv.Error as error:
        raise InputError(f"{path}: it is not a table with a column for each structure: {error}") from error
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


def _names_a_mask(cell: str, listing: Listing) -> bool:
    return bool(image_suffix(cell)) or (bool(re.search(r"[/\\]", cell)) and is_image(listing.locate(cell)))


def _entry(row: dict[str, str], structures: list[str], listing: Listing) -> Entry:
    if not row.get("image"):
        raise ValueError("the cell `image` is empty")
    entry = Entry(listing.locate(row["image"]), spacing=_spacing(row))
    for column in structures:
        if not (cell := row.get(column, "")):
            raise ValueError(f"the cell `{column}` is empty; name a mask, or write {ABSENT} if it is absent")
        structure = UNNAMED if len(structures) == 1 and column in UNNAMED_COLUMNS else column
        entry.masks[structure] = [] if cell.lower() == ABSENT else [listing.locate(cell)]
    entry.group = next(
        (fold_case(cell) for c, cell in row.items() if cell and GROUP_COLUMN.fullmatch(c)), None
    )
    if fold := row.get("fold"):
        if not (number := re.fullmatch(r"(\d+)([.,]0{1,2})?", fold)):
            raise ValueError(f"the fold {fold!r} is not a whole number")
        entry.fold = int(number[1])
    return entry


def _spacing(row: dict[str, str]) -> tuple[float, float] | None:
    """`spacing`, or `spacing_x` and `spacing_y`, in mm. Returns it between rows, then between columns."""
    given = {}
    for column, cell in row.items():
        if cell and (match := SPACING_COLUMN.fullmatch(column)):
            number = re.fullmatch(r"\+?(\d*[.,]?\d+(e[+-]?\d+)?)\s*(mm)?", cell, re.IGNORECASE)
            if not number or not 0 < (value := float(number[1].replace(",", "."))) < 1000:
                raise ValueError(f"`{column}` is {cell!r}, not a pixel's size in mm such as 0.175")
            given[match[1]] = value
    if not given:
        return None
    rows, columns = given.get("y", given.get(None)), given.get("x", given.get(None))
    if rows is None or columns is None:
        raise ValueError("give both `spacing_x` and `spacing_y`, or one `spacing`")
    return rows, columns
