"""Recognising how a folder of labelled images is laid out."""

import logging
import os
from pathlib import Path

from ...errors import InputError
from ..formats.reading import image_suffix
from ..masks.meaning import UNNAMED
from .case_table import case_table, case_table_file
from .dataset_json import apply_description, decathlon, decathlon_file, nnunet
from .listing import (
    MASK_SUFFIX,
    Entry,
    Listing,
    children,
    find_file,
    fold_case,
    is_image,
    stem_key,
    structure_name,
    subfolders,
    walk,
)
from .published import busi, isic, jsrt

logger = logging.getLogger(__name__)

NNUNET_TEST_IMAGES = "imagesTs"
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
    keys = {stem_key(file) for file in _files_in(folder)}
    owners = {MASK_SUFFIX.sub("", key) for key in keys if MASK_SUFFIX.search(key)} & keys
    if not owners:
        return None
    listing, masks = Listing("images beside their masks", folder), []
    for file in listing.images_in(folder):
        if MASK_SUFFIX.search(stem_key(file)) and stem_key(file) not in owners:
            masks.append(file)
        else:
            listing.entries.append(Entry(file))
    listing.add_masks(UNNAMED, masks, lambda path: f"{path.parent}/{stem_key(path)}")
    return listing


def images_to_predict(folder: Path) -> list[Path]:
    """All images in and below a folder. Of a labelled layout, only those in its folders of images."""
    images = [file for file in walk(folder) if is_image(file)]
    try:
        listings = search(folder)
    except InputError as error:
        logger.warning("%s. All images in the folder are taken.", error)
        return images
    listed = {entry.image: entry for listing in listings for entry in listing.entries}
    masks = {mask for entry in listed.values() for paths in entry.masks.values() for mask in paths}
    roots, homes = {listing.root for listing in listings}, {image.parent for image in listed}

    def is_wanted(file: Path) -> bool:
        if roots.isdisjoint(file.parents) or file.parent.name == NNUNET_TEST_IMAGES:
            return True
        return file.parent in homes and file not in masks and not MASK_SUFFIX.search(stem_key(file))

    wanted = list(dict.fromkeys([*listed, *filter(is_wanted, images)]))
    if left_out := len(set(images).difference(wanted)):
        logger.info("%d files are taken for the masks of labelled data, and are not predicted.", left_out)
    return wanted


def _files_in(folder: Path) -> list[Path]:
    return [path for path in children(folder) if image_suffix(path.name)]


def _recognise(folder: Path) -> Listing | None:
    for layout in (case_table, decathlon, nnunet, busi, isic, jsrt, paired_folders, side_by_side):
        if listing := layout(folder):
            return listing
    return None
