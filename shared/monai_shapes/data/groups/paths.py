"""What the images' paths say of their patients, where nothing else does."""

import re
from collections.abc import Sequence

from ..layouts.names import without_role, words
from .families import DIAGNOSES, MIN_FAMILIES, families

NUMBERED_PATIENT = re.compile(r"\b(?:patient|subject|participant|subj|sub|pat|pt|pid) (?:id )?0*(\d+)")
OCCASION = re.compile(
    r"\b(slice|frame|patch|tile|visit|session|ses|week|day|month|time ?point|view|aug|fold) \d+\b"
)
SERIAL_NUMBER = re.compile(r"\D*(\d{3,5})(?!\d)")  # longer than a counter, and shorter than a date
ON_ITS_OWN = {"(.*)": "Each image is of another patient"}
OTHER_RULES = ON_ITS_OWN | {
    r"([^/]+)/[^/]*$": "Each innermost folder is one patient",
    r"(\d+)[^/]*$": "The first number in a file's name is the patient's",
    r"(\d+\D+\d+)[^/]*$": "The first two numbers in a file's name are the patient's",
    r"(\d+)[^\d/]*$": "The last number in a file's name is the patient's",
    r"([^/]+)$": "Files of the same name are one patient's",
}

Keys = list[str | None]  # for each image
Marks = list[str]  # the folders of an image that may name a patient, and then its own name


def patients_by_path(folders: Sequence[str], names: Keys) -> dict[str, Keys]:
    """Each kind of evidence, and its keys. Images without a name get none.

    All kinds apply at once. Where they disagree, they leave too few groups, which raises a question.
    """
    marks = {
        folder: [m for m in map(without_role, folder.split("/")) if m not in ("", ".", "..", *DIAGNOSES)]
        for folder in set(folders)
    }
    paths = [[*marks[folder], name] if name else [] for folder, name in zip(folders, names, strict=True)]
    spelled = [" ".join(words(" ".join(path))) for path in paths]
    numbers = [NUMBERED_PATIENT.search(text) for text in spelled]
    if any(paths) and all(number for number, path in zip(numbers, paths, strict=True) if path):
        return {"patient numbers": [number and number[1] for number in numbers]}
    by_folder = _by_folder(paths)
    loose = [None if folder else name for name, folder in zip(names, by_folder, strict=True)]
    kin = families(set(filter(None, loose)))
    return {
        "folders": by_folder,
        "file names": [name and kin.get(name) for name in loose],
        "paths beyond a slice or visit number": _without_occasions(spelled),
    }


def _by_folder(paths: Sequence[Marks]) -> Keys:
    """The outermost folders that differ, unless each holds one image."""
    depth = max(map(len, paths), default=0) - 1
    level = next((k for k in range(depth) if len({tuple(p[:-1][k : k + 1]) for p in paths if p}) > 1), depth)
    folders = [path[level] if 0 <= level < len(path) - 1 else None for path in paths]
    distinct = set(filter(None, folders))
    serials = {match[1] for match in map(SERIAL_NUMBER.match, distinct) if match}
    kin = {} if len(serials) == len(distinct) else families(distinct)
    keys = [folder and kin.get(folder, folder) for folder in folders]
    known = list(filter(None, keys))
    return keys if len(set(known)) < len(known) else [None] * len(paths)


def _without_occasions(spelled: Sequence[str]) -> Keys:
    """In `visit2/A07` and `slice3_case07`, the patient may come last."""
    leading = (re.match(rf"\D*{OCCASION.pattern}", text) for text in spelled)
    rests = [" ".join(OCCASION.sub("", text).split()) for text in spelled]
    distinct = set(filter(None, rests))
    are_names = len(distinct) >= MIN_FAMILIES or re.search(r"\d", "".join(distinct))
    if not (any(leading) and are_names):
        return [None] * len(spelled)
    kin = families(distinct)
    return [kin.get(rest, rest) or None for rest in rests]
