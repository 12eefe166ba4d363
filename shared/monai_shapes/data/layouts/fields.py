"""The columns of a table, or keys of a JSON list, that say who the patient is and how the data is split."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any

from .listing import Entry, Listing
from .names import part_of, words

NUMBER = "(id|ids|no|nr|num|number|code|name|key|uid|identifier|ref|index|idx)"
PERSON = "(patient|subject|participant|person|individual|donor|volunteer|animal|mouse|pat|pt|subj|sub)"
PATIENT = re.compile(
    rf"group{NUMBER}?|(anon\w*|pseudo\w*|orig\w*|{NUMBER})?({PERSON}s?|mrn){NUMBER}?|pid|ptid"
    rf"|(medicalrecord|hospital|nhs|chart)(no|nr|num|number)"
)
TIE = re.compile(
    rf"(study|studyinstance|series|seriesinstance|exam|lesion|slide|video|volume){NUMBER}|(case|accession){NUMBER}?"
)
SPLIT = re.compile(r"(data)?(split|set|subset|partition)|part|phase|stage|usage")
IDENTIFIER = re.compile(r"(?=.*\d)(?=.*[^\W\d]).+|\d{4,}")
MIN_PATIENTS = 5


def apply_fields(
    listing: Listing,
    entries: Sequence[Entry],
    records: Sequence[Mapping[str, Any]],
    *,
    merged_cells: bool = True,
) -> set[str]:
    """Give each entry the patient and the part that its record states. Returns the keys that were used."""
    keys = dict.fromkeys(key for record in records for key in record)
    columns = {key: [_cell(record.get(key)) for record in records] for key in keys}
    columns = {key: cells for key, cells in columns.items() if any(cells)}
    spelled = {key: "".join(words(key)) for key in columns}
    patients = [key for key in columns if PATIENT.fullmatch(spelled[key])]
    splits = [key for key, cells in columns.items() if _is_split(spelled[key], cells)]
    if len(patients) > 1:  # Beside a patient's ID, a few groups are a trial's arms.
        patients = [k for k in patients if spelled[k] != "group" or len(set(columns[k])) >= MIN_PATIENTS]
    patients = [key for key in patients if key not in splits]
    ties = [key for key in columns if TIE.fullmatch(spelled[key])]
    if not patients:
        ties += [k for k, cells in columns.items() if k not in (*ties, *splits) and _are_identifiers(cells)]
    for key in (*patients, *ties):
        cells = _completed(columns[key], key, listing, merged_cells)
        if key in patients or len(set(cells)) < len(cells):
            listing.notes.append(f"Images with the same `{key}` share a fold.")
        for entry, cell in zip(entries, cells, strict=True):
            if cell:
                (entry.patients if key in patients else entry.ties).append(
                    f"{spelled[key]} {_identity(cell)}"
                )
    for key in splits[:1]:
        for entry, cell in zip(entries, _completed(columns[key], key, listing, merged_cells), strict=True):
            entry.part = part_of([cell])
            if not entry.part:
                listing.problems.append(f"{entry.image}: its `{key}` is {cell!r}, not train, val or test")
    if len(splits) > 1:
        listing.problems.append(
            f"{listing.root}: both `{'` and `'.join(splits)}` could be the split; keep one"
        )
    return {*patients, *ties, *splits}


def _cell(value: Any) -> str:
    return str(value).strip() if isinstance(value, str | int | float) else ""


def _identity(cell: str) -> str:
    """The same for every way in which a spreadsheet spells one ID."""
    letters = unicodedata.normalize("NFKC", cell).casefold()
    text = "".join(letter for letter in letters if letter.isprintable() and not letter.isspace())
    return re.sub(r"^0*(\d+)(\.0)?$", r"\1", text)


def _is_split(name: str, cells: Collection[str]) -> bool:
    parts = [len(words(cell)) <= 2 and part_of([cell]) for cell in set(cells) - {""}]
    return any(parts) if SPLIT.fullmatch(name) else all(parts) and len(set(parts)) > 1


def _are_identifiers(cells: Sequence[str]) -> bool:
    """Codes that a few rows each share are a patient's, whatever the column is called."""
    counts = Counter(filter(None, cells))
    if not MIN_PATIENTS <= len(counts) < len(cells) or max(counts.values()) > len(cells) / 4:
        return False
    return all(IDENTIFIER.fullmatch(cell) for cell in counts)


def _completed(cells: list[str], key: str, listing: Listing, merged_cells: bool) -> list[str]:
    """A spreadsheet saves merged cells with only the first one filled."""
    if not (empty := cells.count("")):
        return cells
    if not merged_cells or not cells[0] or any(above and above == cell for above, cell in pairwise(cells)):
        listing.notes.append(f"{empty} images have no `{key}`.")
        return cells
    listing.notes.append(f"{empty} empty cells of `{key}` are taken for merged cells, with the value above.")

    def filled(above: str, cell: str) -> str:
        return cell or above

    return list(accumulate(cells, filled))
