"""`cases.csv`: a column `image`, one for each structure, and optional ones."""

import re
from collections import defaultdict
from pathlib import Path

from ...errors import InputError
from ..formats.reading import image_suffix
from ..masks.rules import UNNAMED
from .fields import SPLIT, apply_fields
from .listing import Entry, Listing
from .names import TEST, part_of
from .text import read_rows
from .walking import find_file, is_image

LAYOUT = "cases.csv"
SPACING_COLUMN = re.compile(r"(?:pixel_?)?spacing(?:_?([xyz]))?(?:_mm)?")
UNNAMED_COLUMNS = ("mask", "label", "segmentation")
ABSENT = "none"

Row = dict[str, str]


def case_table(folder: Path) -> Listing | None:
    path = find_file(folder, "cases.csv")
    return case_table_file(path) if path else None


def case_table_file(path: Path) -> Listing:
    header, rows = read_rows(path, "image")
    listing = Listing(LAYOUT, path.parent, descriptions={path})
    others = [c for c in header if c not in ("", "image", "fold") and not SPACING_COLUMN.fullmatch(c)]
    structures = [c for c in others if any(_names_a_mask(row.get(c, ""), listing) for row in rows.values())]
    if not rows:
        raise InputError(f"{path}: it has no rows below the header")
    if not structures:
        raise InputError(f"{path}: no column beside `image` names mask files; add one for each structure")
    others, entries, records = [column for column in others if column not in structures], [], []
    for line, row in rows.items():
        is_test = any(SPLIT.fullmatch(c) and part_of([row.get(c, "")]) == TEST for c in others)
        if is_test and row.get("image") and not any(map(row.get, structures)):
            listing.leave_out([listing.locate(row["image"])], "in the test part have no masks")
            continue
        try:
            entries.append(_entry(row, structures, listing))
            records.append({column: row.get(column, "") for column in others})
        except ValueError as error:
            listing.problems.append(f"{path}, line {line}: {error}")
    used = apply_fields(listing, entries, records)
    if unused := [column for column in others if column not in used]:
        listing.notes.append(f"These columns of the table are not used: {', '.join(unused)}.")
    _join_rows(listing, entries, records)
    return listing


def _join_rows(listing: Listing, entries: list[Entry], records: list[Row]) -> None:
    """Rows of one image that differ only in their mask files give the pieces of its masks."""
    by_image = defaultdict(list)
    for entry, record in zip(entries, records, strict=True):
        by_image[entry.image].append((entry, record))
    # A column with a value for each row is a counter. Any other may name classes or observers.
    kinds = [c for c in (records[0] if records else ()) if len({r[c] for r in records}) < len(records)]
    for image, rows in by_image.items():
        (first, record), *rest = rows
        files = [(column, file) for entry, _ in rows for column, own in entry.masks.items() for file in own]
        if len(set(files)) < len(files) or len({(e.fold, e.spacing, e.part) for e, _ in rows}) > 1:
            listing.entries += [entry for entry, _ in rows]
            continue
        if differing := [c for c in kinds if any(other[c] not in (record[c], "") for _, other in rest)]:
            listing.problems.append(
                f"{image}: its rows differ in `{differing[0]}`. Give each structure a column of its own, and "
                "keep one observer's rows; rows that agree are merged"
            )
        first.masks = {column: [file for own, file in files if own == column] for column in first.masks}
        listing.entries.append(first)


def _names_a_mask(cell: str, listing: Listing) -> bool:
    return bool(image_suffix(cell)) or (bool(re.search(r"[/\\]", cell)) and is_image(listing.locate(cell)))


def _entry(row: Row, structures: list[str], listing: Listing) -> Entry:
    if not row.get("image"):
        raise ValueError("the cell `image` is empty")
    entry = Entry(listing.locate(row["image"]), spacing=spacing_in_row(row))
    for column in structures:
        if not (cell := row.get(column, "")):
            raise ValueError(f"the cell `{column}` is empty; name a mask, or write {ABSENT} if it is absent")
        structure = UNNAMED if len(structures) == 1 and column in UNNAMED_COLUMNS else column
        entry.masks[structure] = [] if cell.lower() == ABSENT else [listing.locate(cell)]
    if fold := row.get("fold"):
        if not (number := re.fullmatch(r"(\d+)([.,]0{1,2})?", fold)):
            raise ValueError(
                f"the fold {fold!r} is not a whole number; a column `split` takes train and test"
            )
        entry.fold = int(number[1])
    return entry


def spacing_in_row(row: Row) -> tuple[float, ...] | None:
    """`spacing`, or `spacing_x` and `spacing_y`, in mm, and for a volume `spacing_z`.

    Returns it between slices, if that is given, then between rows and between columns.
    """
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
    return (given["z"], rows, columns) if "z" in given else (rows, columns)
