"""Who is one patient: by what the data states, by DICOM's IDs, or else by folders and names."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ...errors import InputError
from ..inspection import ImageFacts
from ..layouts.listing import Entry, Listing
from ..layouts.names import fold_case, relative, stem, without_role, words
from ..questions import some
from .families import families

AUGMENTED_COPY = re.compile(r"(_(jpe?g|png|bmp|tiff?|webp))?\.rf\.[0-9a-z]+$", re.IGNORECASE)  # Roboflow's
UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")  # Label Studio's
NUMBERED_PATIENT = re.compile(
    r"(?<![a-z])(patient|subject|participant|subj|sub|pat|pt|pid)[\W_]*(?:id)?[\W_]*0*(\d[a-z\d]*?(?<=\d))(?!\d)"
)
DIAGNOSES = frozenset({"benign", "malignant", "normal", "abnormal", "healthy", "positive", "negative"})
ON_ITS_OWN = {"(.*)": "Each image is of another patient"}

Keys = list[str | None]


@dataclass
class Patients:
    links: list[list[str]]  # for each image
    notes: list[str] = field(default_factory=list)
    regroupings: dict[str, str] = field(default_factory=dict)

    def link(self, kind: str, keys: Keys, note: str = "") -> bool:
        """Whether the keys join any images."""
        for links, key in zip(self.links, keys, strict=True):
            links += [f"{kind}: {key}"] if key else []
        known = list(filter(None, keys))
        if (joins := len(set(known)) < len(known)) and note:
            self.notes.append(note.format(images=len(known), groups=len(set(known))))
        return joins


def find_patients(listing: Listing, facts: Sequence[ImageFacts], group_by: str | None) -> Patients:
    """For each entry, the keys that it shares with its patient's other images."""
    entries = listing.entries
    found = Patients(
        [[f"the data's own IDs: {key}" for key in (*entry.patients, *entry.ties)] for entry in entries]
    )
    names = [AUGMENTED_COPY.sub("", stem(entry.image)) for entry in entries]
    sources: Keys = [name if name != stem(e.image) else None for name, e in zip(names, entries, strict=True)]
    found.link(
        "the names of augmented copies",
        sources,
        "{images} images are augmented copies of {groups}, and share their folds.",
    )
    if group_by:
        found.link(
            "group_by",
            _matched(listing, group_by),
            "The given pattern puts {images} images in {groups} groups.",
        )
        return found
    unknown = [not entry.patients for entry in entries]
    ids: Keys = [own.patient if is_open else None for own, is_open in zip(facts, unknown, strict=True)]
    placeholder = _is_constant(ids)
    if not placeholder:
        found.link("DICOM's patient IDs", ids, "DICOM's patient IDs put {images} images in {groups} groups.")
        unknown = [is_open and not key for is_open, key in zip(unknown, ids, strict=True)]
    studies: Keys = [own.study if is_open else None for own, is_open in zip(facts, unknown, strict=True)]
    told_apart = any(studies) and not _is_constant(studies)
    if told_apart:
        found.link(
            "DICOM's study UIDs", studies, "DICOM's study UIDs put {images} images in {groups} groups."
        )
    if not listing.published:
        if all(map(UPLOAD_PREFIX.match, names)):
            names = [UPLOAD_PREFIX.sub("", name) for name in names]
        told_apart |= _guess(found, entries, names, unknown, listing.root)
    if placeholder and told_apart:
        found.notes.append(
            "All DICOM files have one patient ID, which is taken for an anonymiser's placeholder."
        )
    elif not told_apart and (found.link("DICOM's patient IDs", ids if placeholder else studies)):
        found.notes.append("The DICOM files have one ID, and nothing else tells their patients apart.")
        found.regroupings = ON_ITS_OWN
    return found


def _is_constant(keys: Keys) -> bool:
    known = list(filter(None, keys))
    return len(set(known)) == 1 and len(known) > max(1, len(keys) / 2)


def _matched(listing: Listing, group_by: str) -> Keys:
    paths = [relative(entry.image, listing.root) for entry in listing.entries]
    # A pattern that starts with ^ may as well be meant for the file's name.
    matches = [re.search(group_by, path) or re.search(group_by, path.rpartition("/")[2]) for path in paths]
    if missed := [path for path, match in zip(paths, matches, strict=True) if not (match and match[1])]:
        raise InputError(f"{listing.root}: group_by {group_by!r} finds no patient in {some(missed)}")
    return [match and fold_case(match[1]) for match in matches]


def _guess(
    found: Patients, entries: Sequence[Entry], names: list[str], unknown: list[bool], root: Path
) -> bool:
    """Link by a patient's number in the path, or by folders, or by families of names. Returns whether any did."""
    inside = {e.image.parent: relative(e.image.parent, root).split("/") for e in entries}
    marks = {
        folder: [
            mark for mark in map(without_role, parts) if mark not in (".", "..", "") and mark not in DIAGNOSES
        ]
        for folder, parts in inside.items()
    }
    paths = [
        [*marks[e.image.parent], name] if is_open else []
        for e, name, is_open in zip(entries, names, unknown, strict=True)
    ]
    note = (
        "{images} images are taken for those of {groups} patients, by their %s; group_by sets another rule."
    )
    numbers = [NUMBERED_PATIENT.search(" ".join(words(" ".join(path)))) for path in paths]
    if any(paths) and all(number for number, path in zip(numbers, paths, strict=True) if path):
        joins = found.link(
            "patient numbers", [number and number[2] for number in numbers], note % "patient numbers"
        )
        found.regroupings = ON_ITS_OWN if joins else {}
        return True
    depth = max(map(len, paths), default=0) - 1
    level = next((k for k in range(depth) if len({tuple(p[:-1][k : k + 1]) for p in paths if p}) > 1), depth)
    folders: Keys = [path[level] if len(path) > level + 1 else None for path in paths]
    kin = families(set(filter(None, folders)))
    by_folder = found.link(
        "folders", [folder and kin.get(folder, folder) for folder in folders], note % "folders"
    )
    loose = [
        path[-1] if path and not (by_folder and folder) else None
        for path, folder in zip(paths, folders, strict=True)
    ]
    kin = families(set(filter(None, loose)))
    by_name = found.link("file names", [name and kin.get(name) for name in loose], note % "file names")
    if by_folder or by_name:
        found.regroupings = ON_ITS_OWN | {
            r"([^/]+)/[^/]*$": "Each innermost folder is one patient",
            r"(\d+)[^/]*$": "The first number in a file's name is the patient's",
            r"(\d+\D+\d+)[^/]*$": "The first two numbers in a file's name are the patient's",
        }
    return by_folder or by_name
