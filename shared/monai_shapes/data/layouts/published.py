"""BUSI, Kvasir-SEG, ISIC 2018 Task 1, and JSRT with the SCR masks, as their publishers ship them."""

import re
from pathlib import Path

from ..formats.pictures import JSRT_SIDE, JSRT_SPACING
from ..masks.labels import structure_name
from ..pairing.matching import add_masks
from .listing import Entry, Listing
from .names import MASK_SUFFIX, TEST, TRAIN, stem, stem_key, words
from .walking import files_in, images_in, subfolders

BUSI_CLASSES = ("benign", "malignant", "normal")
KVASIR_NAME = re.compile(r"c[jk][a-z0-9]{23}\.jpg")
JSRT_NAME = re.compile(r"jpc(ln|nn)\d{3}", re.IGNORECASE)
# SCR's left is the patient's left, which lies on the image's right.
SCR_STRUCTURES = ("right_lung", "left_lung", "heart")
SCR_CLAVICLES = ("right_clavicle", "left_clavicle")


def busi(folder: Path) -> Listing | None:
    classes = {name: path for name, path in subfolders(folder).items() if name in BUSI_CLASSES}
    listing = Listing("BUSI", folder, published=True, channels=1, mirror=True)
    masks = []
    for name, path in classes.items():
        for file in images_in(path):
            if MASK_SUFFIX.search(stem(file)):
                masks.append(file)
            else:
                listing.entries.append(Entry(file, stratum=name))
    if not any(re.match(rf"({'|'.join(BUSI_CLASSES)}) \(\d+\)_mask", stem_key(mask)) for mask in masks):
        return None
    listing.problems += add_masks(listing.entries, "lesion", masks)
    return listing


def kvasir(folder: Path) -> Listing | None:
    """Its sister sets, such as Kvasir-Instrument, have other structures and other mask files."""
    name = words(folder.name)
    if (
        not "".join(name).startswith("kvasir")
        or not {"images", "masks"} <= (inside := subfolders(folder)).keys()
    ):
        return None
    images, masks = images_in(inside["images"]), images_in(inside["masks"])
    is_named = "".join(name) in ("kvasir", "kvasirseg")
    if subfolders(inside["masks"]) or not (is_named or all(KVASIR_NAME.fullmatch(m.name) for m in masks)):
        return None
    listing = Listing("Kvasir-SEG", folder, channels=3, mirror=True, max_rotation=180.0)
    listing.entries = [Entry(image) for image in images]
    listing.problems += add_masks(listing.entries, "polyp", masks)
    return listing


def isic(folder: Path) -> Listing | None:
    """The published folds are of the training images alone, so the validation images do not join them."""
    inside, found = subfolders(folder), {}
    for name in ("training", "validation", "test"):
        homes = inside.get(f"isic2018_task1-2_{name}_input"), inside.get(f"isic2018_task1_{name}_groundtruth")
        if homes[0] and homes[1]:
            found[name] = images_in(homes[0]), images_in(homes[1])
    if not found:
        return None
    listing = Listing("ISIC", folder, published=True, channels=3, mirror=True, max_rotation=180.0)
    first = next(iter(found))
    listing.notes.append(f"These are ISIC's {first} images.")
    for name, (images, masks) in found.items():
        if name in (first, "test"):
            entries = [Entry(image, part=TRAIN if name == first else TEST) for image in images]
            listing.problems += add_masks(entries, "lesion", masks)
            listing.entries += entries
    return listing


def jsrt(folder: Path) -> Listing | None:
    """Images named JPCLN001 and so on, in the folder or just below, and masks in folders named as SCR's."""
    homes = [folder, *subfolders(folder).values()]
    if not any(JSRT_NAME.fullmatch(stem(path)) for home in homes for path in files_in(home)):
        return None
    listing = Listing(
        "JSRT", folder, published=True, channels=1, mirror=False, field_of_view=JSRT_SIDE * JSRT_SPACING
    )
    masks: dict[str, list[Path]] = {name: [] for name in (*SCR_STRUCTURES, *SCR_CLAVICLES)}
    for file in images_in(folder):
        if (structure := structure_name(file.parent.name)) in masks:
            masks[structure].append(file)
        elif match := JSRT_NAME.fullmatch(stem(file)):
            listing.entries.append(Entry(file, stratum=match[1].lower()))
    if not listing.entries or not any(masks.values()):
        return None
    for structure in SCR_STRUCTURES:
        listing.problems += add_masks(listing.entries, structure, masks[structure])
    if any(masks[structure] for structure in SCR_CLAVICLES):
        listing.notes.append("SCR's clavicle masks are not used.")
    return listing
