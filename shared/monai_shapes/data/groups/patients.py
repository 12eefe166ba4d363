"""Who is one patient: by what the data states, by DICOM's IDs, or else by folders and names."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from ...errors import InputError
from ..inspection import ImageFacts
from ..layouts.listing import Listing
from ..layouts.names import UPLOAD_PREFIX, fold_case, relative, stem
from ..opening.questions import some
from .duplicates import linked_groups
from .paths import ON_ITS_OWN, OTHER_RULES, Keys, patients_by_path

AUGMENTED_COPY = re.compile(r"(_(jpe?g|png|bmp|tiff?|webp))?\.rf\.[0-9a-z]+$", re.IGNORECASE)  # Roboflow's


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
        if all(name.endswith("_0000") for name in names):  # nnU-Net's first channel
            names = [name.removesuffix("_0000") for name in names]
        if all(map(UPLOAD_PREFIX.match, names)):
            names = [UPLOAD_PREFIX.sub("", name) for name in names]
        told_apart |= _guess(
            found, listing, [n if is_open else None for n, is_open in zip(names, unknown, strict=True)]
        )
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


def _guess(found: Patients, listing: Listing, names: Keys) -> bool:
    """Link the images that have a name here by their paths. Returns whether those tell any patient."""
    homes = {folder: relative(folder, listing.root) for folder in {e.image.parent for e in listing.entries}}
    readings = patients_by_path([homes[entry.image.parent] for entry in listing.entries], names)
    guessed = Patients([[] for _ in names])
    if kinds := [kind for kind, keys in readings.items() if guessed.link(kind, keys)]:
        linked = list(filter(None, guessed.links))
        found.notes.append(
            f"{len(linked)} images are put in {len(set(linked_groups(linked)))} groups "
            f"by their {' and '.join(kinds)}."
        )
        found.regroupings = OTHER_RULES
    for kind in kinds:
        found.link(kind, readings[kind])
    return bool(kinds) or "patient numbers" in readings
