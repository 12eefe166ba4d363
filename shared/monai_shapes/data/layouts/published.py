"""The layouts of BUSI, ISIC 2018 Task 1, and JSRT with the SCR masks, as their publishers ship them."""

import re
from pathlib import Path

from ..formats.pictures import JSRT_SIDE, JSRT_SPACING
from .listing import MASK_SUFFIX, Entry, Listing, children, stem, stem_key, structure_name, subfolders

BUSI_CLASSES = ("benign", "malignant", "normal")
JSRT_NAME = re.compile(r"jpc(ln|nn)\d{3}", re.IGNORECASE)
# SCR's left is the patient's left, which lies on the image's right.
SCR_STRUCTURES = ("right_lung", "left_lung", "heart")
SCR_CLAVICLES = ("right_clavicle", "left_clavicle")


def busi(folder: Path) -> Listing | None:
    classes = {name: path for name, path in subfolders(folder).items() if name in BUSI_CLASSES}
    listing = Listing("BUSI", folder, channels=1, mirror=True)
    masks = []
    for name, path in classes.items():
        for file in listing.images_in(path):
            if MASK_SUFFIX.search(stem(file)):
                masks.append(file)
            else:
                listing.entries.append(Entry(file, stratum=name))
    if not any(re.match(rf"({'|'.join(BUSI_CLASSES)}) \(\d+\)_mask", stem_key(mask)) for mask in masks):
        return None
    listing.add_masks("lesion", masks, stem_key)
    return listing


def isic(folder: Path) -> Listing | None:
    inside = subfolders(folder)
    # A folder that also holds the validation and test sets gives the training set.
    for part in ("training", "validation", "test"):
        images = inside.get(f"isic2018_task1-2_{part}_input")
        masks = inside.get(f"isic2018_task1_{part}_groundtruth")
        if images and masks:
            listing = Listing("ISIC", folder, channels=3, mirror=True, max_rotation=180.0)
            listing.entries = [Entry(image) for image in listing.images_in(images)]
            listing.add_masks("lesion", listing.images_in(masks), stem_key)
            listing.notes.append(f"These are ISIC's {part} images.")
            return listing
    return None


def jsrt(folder: Path) -> Listing | None:
    """Images named JPCLN001 and so on, in the folder or just below, and masks in folders named as SCR's."""
    homes = [folder, *subfolders(folder).values()]
    if not any(JSRT_NAME.fullmatch(stem(path)) for home in homes for path in children(home)):
        return None
    listing = Listing("JSRT", folder, channels=1, mirror=False, field_of_view=JSRT_SIDE * JSRT_SPACING)
    masks: dict[str, list[Path]] = {name: [] for name in (*SCR_STRUCTURES, *SCR_CLAVICLES)}
    for file in listing.images_in(folder):
        if (structure := structure_name(file.parent.name)) in masks:
            masks[structure].append(file)
        elif match := JSRT_NAME.fullmatch(stem(file)):
            listing.entries.append(Entry(file, stratum=match[1].lower()))
        else:
            listing.passed_over[file.suffix.lower()] += 1
    if not listing.entries or not any(masks.values()):
        return None
    for structure in SCR_STRUCTURES:
        listing.add_masks(structure, masks[structure], stem_key)
    if any(masks[structure] for structure in SCR_CLAVICLES):
        listing.notes.append("SCR's clavicle masks are not used.")
    return listing
