"""`dataset.json`, as nnU-Net and the Medical Segmentation Decathlon write it."""

import re
from pathlib import Path
from typing import Any

from ...errors import InputError
from ..formats.reading import channel_paths
from ..masks.labels import structure_name, whole_number
from ..masks.rules import UNNAMED
from ..opening.questions import Answers
from ..pairing.matching import add_masks
from .fields import apply_fields
from .listing import Entry, Listing
from .names import TEST, TRAIN, VAL, stem, stem_key
from .text import read_document
from .walking import find_file, images_in, subfolders

DECATHLON = "Decathlon"
NNUNET_CHANNEL = re.compile(r"_\d{4}$")
SECTIONS = {"training": TRAIN, "validation": VAL, "test": TEST, "testing": TEST}


def nnunet(folder: Path) -> Listing | None:
    inside = subfolders(folder)
    if "imagestr" not in inside or "labelstr" not in inside:
        return None
    listing = Listing("nnU-Net", folder)
    images, masks = images_in(inside["imagestr"]), images_in(inside["labelstr"])
    channelled = all(NNUNET_CHANNEL.search(stem(image)) for image in images)
    channelled &= any(stem(image).endswith("_0000") for image in images)
    channelled &= not {stem_key(mask) for mask in masks} >= {stem_key(image) for image in images}
    listing.channel_files = 1 + max(int(stem(image)[-4:]) for image in images) if channelled else 1
    parts = {TRAIN: (images, masks)}
    if "imagests" in inside and "labelsts" in inside and (test_masks := images_in(inside["labelsts"])):
        parts[TEST] = images_in(inside["imagests"]), test_masks
    for part, (images, masks) in parts.items():
        entries = [Entry(i, part=part) for i in images if not channelled or stem(i).endswith("_0000")]
        used = {path for entry in entries for path in channel_paths(entry.image, listing.channel_files)}
        listing.problems += [f"{i}: its first channel, _0000, is missing" for i in images if i not in used]
        names = {entry.image: stem(entry.image)[: -5 if channelled else None] for entry in entries}
        listing.problems += add_masks(entries, UNNAMED, masks, names)
        listing.entries += entries
    return listing


def decathlon(folder: Path) -> Listing | None:
    path = find_file(folder, "dataset.json")
    return decathlon_file(path) if path else None


def decathlon_file(path: Path) -> Listing | None:
    description, records = _read(path), []
    listing = Listing(DECATHLON, path.parent)
    for section, part in SECTIONS.items():
        items = description.get(section) or []
        for number, item in enumerate(items if isinstance(items, list) else [items], 1):
            fields = {key.strip(): value for key, value in item.items()} if isinstance(item, dict) else {}
            files = _lower_keys(fields)
            try:
                if part != TEST or files.get("label"):
                    listing.entries.append(_entry(files, part, listing))
                    records.append({k: v for k, v in fields.items() if k.lower() not in ("image", "label")})
            except ValueError as error:
                listing.problems.append(f"{path}: item {number} of {section!r} {error}")
    if not listing.entries and not listing.problems:
        return None
    # nnU-Net's first version lists `case.nii.gz`, and stores `case_0000.nii.gz`.
    if not any(entry.image.exists() for entry in listing.entries) and (stored := nnunet(path.parent)):
        return stored
    apply_fields(listing, listing.entries, records, merged_cells=False)
    return listing


def apply_description(listing: Listing, path: Path) -> None:
    """Take the answers and the modality from a `dataset.json`, which any layout may have."""
    description = _read(path)
    listing.descriptions.add(path)
    modality = description.get("channel_names") or description.get("modality") or {}
    first = modality.get("0") if isinstance(modality, dict) else modality
    listing.is_ct = structure_name(str(first)) == "ct"
    listing.declared_channels = len(modality) if isinstance(modality, dict) else None
    given = {key: description.get(key) for key in Answers.__dataclass_fields__}
    try:
        listing.answers = Answers(**{key: value for key, value in given.items() if value not in ("", [], {})})
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def _read(path: Path) -> dict[str, Any]:
    content = read_document(path)
    if not isinstance(content, dict):
        raise InputError(f'{path}: it must hold one object, with keys such as "labels" and "training"')
    return _lower_keys(content)


def _lower_keys(content: dict[str, Any]) -> dict[str, Any]:
    return {key.strip().lower(): value for key, value in content.items()}


def _entry(fields: dict[str, Any], part: str, listing: Listing) -> Entry:
    paths = []
    for key in ("image", "label"):
        value = fields.get(key)
        value = value[0] if isinstance(value, list) and len(value) == 1 else value
        if not isinstance(value, str) or not value.strip():
            raise ValueError(f"needs one file name as its {key!r}")
        paths.append(listing.locate(value.strip()))
    fold = fields.get("fold")
    return Entry(
        paths[0], {UNNAMED: [paths[1]]}, fold=None if fold is None else whole_number(fold), part=part
    )
