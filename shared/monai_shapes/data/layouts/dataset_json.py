"""`dataset.json`, as nnU-Net and the Medical Segmentation Decathlon write it."""

import json
import re
from collections import Counter
from pathlib import Path
from typing import Any

from ...errors import InputError
from ..formats.reading import channel_paths
from ..masks.meaning import UNNAMED, Labels
from ..masks.values import COLOUR
from .listing import Entry, Listing, find_file, stem, stem_key, structure_name, subfolders

NNUNET_CHANNEL = re.compile(r"_\d{4}$")
LABELLED_SECTIONS = ("training", "validation")


def nnunet(folder: Path) -> Listing | None:
    inside = subfolders(folder)
    if "imagestr" not in inside or "labelstr" not in inside:
        return None
    listing = Listing("nnU-Net", folder)
    images = listing.images_in(inside["imagestr"])
    channelled = all(NNUNET_CHANNEL.search(stem(image)) for image in images)
    channelled &= any(stem(image).endswith("_0000") for image in images)
    masks = listing.images_in(inside["labelstr"])
    channelled &= not {stem_key(mask) for mask in masks} >= {stem_key(image) for image in images}
    listing.entries = [Entry(image) for image in images if not channelled or stem(image).endswith("_0000")]
    listing.channel_files = 1 + max(int(stem(image)[-4:]) for image in images) if channelled else 1
    used = {path for entry in listing.entries for path in channel_paths(entry.image, listing.channel_files)}
    listing.problems += [
        f"{image}: its first channel, _0000, is missing" for image in images if image not in used
    ]
    shortened = set(images) if channelled else set()
    listing.add_masks(UNNAMED, masks, lambda path: stem_key(path)[: -5 if path in shortened else None])
    return listing


def decathlon(folder: Path) -> Listing | None:
    path = find_file(folder, "dataset.json")
    return decathlon_file(path) if path else None


def decathlon_file(path: Path) -> Listing | None:
    description = _read(path)
    listing = Listing("Decathlon", path.parent)
    for section in LABELLED_SECTIONS:
        items = description.get(section) or []
        for number, item in enumerate(items if isinstance(items, list) else [items], 1):
            try:
                listing.entries.append(_entry(item, listing))
                listing.entries[-1].part = "val" if section == "validation" else "train"
            except ValueError as error:
                listing.problems.append(f"{path}: item {number} of {section!r} {error}")
    if not listing.entries and not listing.problems:
        return None
    if description.get("validation"):
        listing.notes.append("The training and validation lists are pooled.")
    # nnU-Net's first version lists `case.nii.gz`, and stores `case_0000.nii.gz`.
    if not any(entry.image.exists() for entry in listing.entries) and (stored := nnunet(path.parent)):
        return stored
    return listing


def apply_description(listing: Listing, path: Path) -> None:
    """Take the labels and the modality from a `dataset.json`, which any layout may have."""
    description = _read(path)
    modality = description.get("channel_names") or description.get("modality") or {}
    first = modality.get("0") if isinstance(modality, dict) else modality
    listing.is_ct = structure_name(str(first)) == "ct"
    listing.declared_channels = len(modality) if isinstance(modality, dict) else None
    if description.get("labels"):
        try:
            listing.labels = _labels(description["labels"])
        except (AttributeError, TypeError, ValueError) as error:
            example = '{"background": 0, "liver": [1, 2], "tumour": 2}'
            raise InputError(f'{path}: "labels" must look like {example} ({error})') from error


def _read(path: Path) -> dict[str, Any]:
    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if repeated := [key for key, count in Counter(key for key, _ in pairs).items() if count > 1]:
            raise ValueError(f"the key {repeated[0]!r} is given twice")
        return dict(pairs)

    try:
        content = json.loads(path.read_bytes(), object_pairs_hook=without_repeats)
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"{path}: it is not valid JSON: {error}") from error
    if not isinstance(content, dict):
        raise InputError(f'{path}: it must hold one object, with keys such as "labels" and "training"')
    return _lower_keys(content)


def _lower_keys(content: dict[str, Any]) -> dict[str, Any]:
    return {key.strip().lower(): value for key, value in content.items()}


def _entry(item: Any, listing: Listing) -> Entry:
    fields = _lower_keys(item) if isinstance(item, dict) else {}
    paths = []
    for key in ("image", "label"):
        value = fields.get(key)
        value = value[0] if isinstance(value, list) and len(value) == 1 else value
        if not isinstance(value, str) or not value.strip():
            raise ValueError(f"needs one file name as its {key!r}")
        paths.append(listing.locate(value.strip()))
    group, fold = fields.get("group"), fields.get("fold")
    return Entry(
        paths[0],
        {UNNAMED: [paths[1]]},
        group=None if group in (None, "") else str(group).strip().casefold(),
        fold=None if fold is None else _whole_number(fold),
    )


def _labels(declared: dict[str, Any]) -> Labels:
    """nnU-Net maps names to values, and the Decathlon values to names."""
    pairs = list(declared.items())
    if all(key.strip().isdecimal() and isinstance(name, str) for key, name in pairs):
        pairs = [("background" if int(key) == 0 else name, key) for key, name in pairs]
    labels: Labels = {}
    for text, given in pairs:
        name, values = structure_name(text), given if isinstance(given, list) else [given]
        labels[name] = (*labels.get(name, ()), *map(_mask_value, values))
    if not labels.keys() - {"background", "ignore"}:
        raise ValueError("there is only the background")
    return dict(sorted(labels.items(), key=lambda label: label[1]))


def _mask_value(value: Any) -> int:
    if isinstance(value, str) and re.fullmatch(r"#[0-9a-fA-F]{6}", value):
        red, green, blue = bytes.fromhex(value[1:])
        return red if red == green == blue else COLOUR + int(value[1:], 16)
    return _whole_number(value)


def _whole_number(value: Any) -> int:
    if not re.fullmatch(r"\d+(\.0*)?", str(value).strip()):
        raise ValueError(f"has {value!r} where a whole number belongs")
    return int(float(value))
