"""Recognising how a folder of labelled images is laid out."""

import os
from pathlib import Path

from ..errors import InputError
from .case_table import case_table, case_table_file
from .dataset_json import apply_description, decathlon, decathlon_file, nnunet
from .listing import (
    MASK_SUFFIX,
    Entry,
    Listing,
    children,
    find_file,
    fold_case,
    stem_key,
    structure_name,
    subfolders,
)
from .meaning import UNNAMED
from .published import busi, isic, jsrt
from .reading import image_suffix

IMAGE_FOLDERS = ("images", "image", "imgs", "img")
MASK_FOLDERS = ("masks", "labels", "mask", "label")
SEARCH_DEPTH = 2
EXPECTED = (
    "Expected images/ with masks/ or masks/<structure>/, a cases.csv, a dataset.json, "
    "or BUSI, Kvasir-SEG, ISIC 2018 or JSRT with SCR's masks, unpacked"
)


def list_dataset(path: Path) -> Listing:
    """The labelled data at a path: a folder, its parent or grandparent, or a CSV or JSON file."""
    if not path.exists():
        raise InputError(f"{path}: there is no such folder")
    description = None
    if path.is_dir():
        found = search(path)
    elif path.suffix.lower() == ".json":
        listing = decathlon_file(path) or _recognise(path.parent)
        found, description = [listing] if listing else [], path
    else:
        found = [case_table_file(path)] if path.suffix.lower() in (".csv", ".tsv") else []
    if not found:
        hint = f" Did you mean {path.parent}?" if path.name.lower() in IMAGE_FOLDERS + MASK_FOLDERS else ""
        raise InputError(f"{path}: no labelled images were found. {EXPECTED}.{hint}")
    if len(found) > 1:
        places = ", ".join(str(listing.root.relative_to(path)) for listing in found)
        raise InputError(
            f"{path}: it holds several data sets ({places}). Name one, or join them in a cases.csv"
        )
    if description := description or find_file(found[0].root, "dataset.json"):
        apply_description(found[0], description)
    return found[0]


def search(folder: Path) -> list[Listing]:
    """The data sets at the shallowest level that has any."""
    level = [folder]
    for _ in range(SEARCH_DEPTH + 1):
        if found := [listing for place in level if (listing := _recognise(place))]:
            return found
        level = [
            below for place in level for below in subfolders(place).values() if os.access(below, os.R_OK)
        ]
    return []


def paired_folders(folder: Path) -> Listing | None:
    """`images/` with `masks/`, or with `masks/<structure>/`. Any subfolders of `images/` recur there."""
    inside = subfolders(folder)
    images = next((inside[name] for name in IMAGE_FOLDERS if name in inside), None)
    mask_folders = [inside[name] for name in MASK_FOLDERS if name in inside]
    if not images or not mask_folders:
        return None
    masks = mask_folders[0]
    listing = Listing("images and masks", folder)
    listing.notes += [f"{masks.name}/ is used, and {other.name}/ is not." for other in mask_folders[1:]]
    listing.entries = [Entry(image) for image in listing.images_in(images)]
    below = subfolders(masks)
    homes = {UNNAMED: masks}
    if below and not below.keys() & subfolders(images).keys() and not _files_in(masks):
        homes = {structure_name(name): path for name, path in below.items()}
        if len(homes) < len(below):
            listing.problems.append(f"{masks}: two of its folders differ in punctuation only; rename one")
    elif fold_case(folder.name).startswith("kvasir"):
        homes = {"polyp": masks}
        listing.layout, listing.channels, listing.mirror, listing.max_rotation = "Kvasir-SEG", 3, True, 180.0
    for structure, home in homes.items():
        files = listing.images_in(home)
        nested = any(file.parent != home for file in files)
        keys = {
            path: fold_case("/".join([*path.parts[len(top.parts) : -1 if nested else 0], stem_key(path)]))
            for top, paths in ((images, [entry.image for entry in listing.entries]), (home, files))
            for path in paths
        }
        listing.add_masks(structure, files, keys.__getitem__)
    return listing


def side_by_side(folder: Path) -> Listing | None:
    """`a.png` beside `a_mask.png`."""
    files = _files_in(folder)
    keys = {stem_key(file) for file in files}
    masks = {file: None for file in files if MASK_SUFFIX.search(stem_key(file))}
    if not any(MASK_SUFFIX.sub("", stem_key(mask)) in keys for mask in masks):
        return None
    listing = Listing("images beside their masks", folder)
    files = listing.images_in(folder)
    listing.entries = [Entry(file) for file in files if not MASK_SUFFIX.search(stem_key(file))]
    listing.add_masks(
        UNNAMED,
        [file for file in files if MASK_SUFFIX.search(stem_key(file))],
        lambda path: f"{path.parent}/{stem_key(path)}",
    )
    return listing


def _files_in(folder: Path) -> list[Path]:
    return [path for path in children(folder) if image_suffix(path.name)]


def _recognise(folder: Path) -> Listing | None:
    for layout in (case_table, decathlon, nnunet, busi, isic, jsrt, paired_folders, side_by_side):
        if listing := layout(folder):
            return listing
    return None
