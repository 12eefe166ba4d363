"""Recognising how a folder of labelled images is laid out."""

import logging
import os
import re
from contextlib import suppress
from pathlib import Path

from ...errors import InputError
from ..exports.class_masks import apply_class_tables, pascal_voc
from ..exports.finding import exported
from ..exports.label_studio import BRUSH_FILE
from ..formats.reading import image_suffix, is_recording, source_files
from ..formats.video import VIDEO_SUFFIXES
from ..masks.drawings import Drawing
from ..pairing.folders import LEDGER, pair, paired_files, several_data_sets
from ..pairing.frames import joined_frames
from ..pairing.roles import folder_role, tell_apart
from .case_table import LAYOUT as TABLE
from .case_table import case_table, case_table_file
from .dataset_json import DECATHLON, apply_description, decathlon, decathlon_file, nnunet
from .dicom_series import NO_IMAGES, annotated_series, dicom_headers, may_be_series, with_series
from .listing import Listing
from .monai_label import monai_label
from .names import IMAGE_WORDS, MASK_WORDS, common_folder, part_of, relative
from .published import busi, isic, jsrt, kvasir
from .splits import assign_parts
from .walking import files_in, find_file, images_in, is_image, subfolders, walk

logger = logging.getLogger(__name__)

FIXED_LAYOUTS = (case_table, monai_label, decathlon, nnunet, busi, isic, jsrt, kvasir, pascal_voc)
SEARCH_DEPTH = 2
WHOLE_CINE = re.compile(r"[_\-.]4d\.nii", re.IGNORECASE)
EXPECTED = (
    "Expected images with masks of matching names, a cases.csv, a dataset.json, or an export of COCO, YOLO, "
    "labelme, CVAT or Label Studio with its images, unpacked"
)


def list_dataset(path: Path) -> Listing:
    """The labelled data in or below a folder, or that a CSV, JSON or XML file describes."""
    if not path.exists():
        raise InputError(f"{path}: there is no such folder")
    listing, description, suffix = None, None, path.suffix.lower()
    if path.is_dir():
        listing = _in_folder(path)
    elif suffix in (".csv", ".tsv"):
        listing = case_table_file(path)
    elif suffix in (".json", ".xml"):
        listing = None if path.name == "dataset.json" else _export_file(path)
        if not listing and suffix == ".json":
            listing, description = decathlon_file(path) or _in_folder(path.parent), path
    if not listing:
        hint = f" Did you mean {path.parent}?" if folder_role([path.name]) else ""
        raise InputError(f"{path}: no labelled images were found. {EXPECTED}.{hint}")
    if description := description or find_file(listing.root, "dataset.json"):
        apply_description(listing, description)
    assign_parts(listing)
    return listing


def note_unused_files(listing: Listing) -> None:
    """Say what lies among the data, and is no part of it."""
    used: set[Path] = set()
    for image in {entry.image for entry in listing.entries}.union(*listing.left_out.values()):
        with suppress(InputError):  # Checking the image reports it.
            used.update(source_files(image, listing.channel_files))
    used.update(source.path if isinstance(source, Drawing) else source for source in listing.sources())
    if listing.layout in (TABLE, DECATHLON):  # They may lie anywhere, such as in a home folder.
        homes = filter(os.path.isdir, sorted({path.parent for path in used}))
        files = [path for home in homes if os.access(home, os.R_OK) for path in files_in(home)]
    else:
        files = list(walk(listing.root))
    used.update(listing.descriptions, *listing.left_out.values())
    for path in files:
        if path not in used and not (path.name == "splits.csv" and (path.parent / LEDGER).exists()):
            suffix = path.suffix.lower() if re.fullmatch(r"\.[a-zA-Z]{1,5}\d?", path.suffix) else "other"
            kind = "other images or masks are not used" if is_image(path) else f"{suffix} files are not read"
            listing.left_out[kind].append(path)
    if reasons := [f"{len(paths)} {reason}" for reason, paths in listing.left_out.items() if paths]:
        listing.notes.append(f"Left out: {'; '.join(reasons)}.")


def images_to_predict(folder: Path, *, series: bool) -> list[Path]:
    """All images in and below a folder, without the masks of labelled ones."""
    files = images_in(folder)
    if series:
        headers = dicom_headers(files)
        annotations = {header.path for header in headers if header.modality in NO_IMAGES}
        files = [file for file in with_series(files, headers) if file not in annotations]
        if folder in files:  # The folder is a series itself.
            return [folder, *(f for f in files if f.parent != folder and f != folder and f.is_dir())]
    try:
        listings = _fixed_layouts(folder)
    except InputError as error:
        logger.warning("%s. It is not used.", error)
        listings = []
    listed = dict.fromkeys(entry.image for listing in listings for entry in listing.entries)
    unwanted = {source for listing in listings for source in listing.sources()}
    unwanted.update(file for file in files if BRUSH_FILE.fullmatch(file.name))
    masks = tell_apart([file for file in files if file not in unwanted], folder)[1]
    images = sorted(set(files).difference(masks, unwanted))
    unwanted.update(*joined_frames(images, masks).values())
    matches, homes = pair(images, masks, folder)
    paired = {homes[mask.parent] for mask in masks if matches[mask].images} - {""}
    unwanted.update(mask for mask in masks if matches[mask].images or homes[mask.parent] in paired)
    wanted = list(dict.fromkeys([*listed, *(file for file in files if file not in unwanted)]))
    if left_out := len(set(files).difference(wanted)):
        logger.info("%d files are taken for the masks of labelled data, and are not predicted.", left_out)
    cines = {file for file in wanted if WHOLE_CINE.search(file.name) and is_recording(file)}
    with_phases = {file.parent for file in wanted if file not in cines}
    if cines := {file for file in cines if file.parent in with_phases}:
        logger.warning("%d 4D files lie beside their single phases, and are not predicted.", len(cines))
    return [file for file in wanted if file not in cines]


def _in_folder(folder: Path) -> Listing | None:
    if listings := _fixed_layouts(folder):
        return listings[0] if len(listings) == 1 else _joined(listings, folder)
    files = list(walk(folder))
    images = stills = list(filter(is_image, files))
    others = sorted(set(files).difference(images))
    if may_be_series(images):
        headers = dicom_headers(images)
        if listing := annotated_series(folder, headers):
            return listing
        if len(headers) < len(images):  # Otherwise the masks are DICOM slices too, or an export.
            images = with_series(images, headers)
        if folder in images:
            raise InputError(f"{folder}: it is one DICOM series. Name the folder that holds all the cases.")
    if not any(BRUSH_FILE.fullmatch(image.name) for image in images) and (
        listing := paired_files(folder, images)
    ):
        apply_class_tables(listing, [path for path in others if path.name.lower() == "_classes.csv"])
        return listing
    return exported(folder, [f for f in stills if image_suffix(f.name) not in VIDEO_SUFFIXES], others)


def _export_file(path: Path) -> Listing | None:
    """Its images lie below its folder, or else beside that. Masks of the same names may lie there too."""
    home = path.parent if images_in(path.parent) else path.parent.parent
    images = [
        image
        for image in images_in(home)
        if BRUSH_FILE.fullmatch(image.name) or folder_role(image.parent.relative_to(home).parts) != MASK_WORDS
    ]
    return exported(home, images, [path])


def _fixed_layouts(folder: Path) -> list[Listing]:
    """Those at the shallowest level that has any data set."""
    level = [folder]
    for _ in range(SEARCH_DEPTH + 1):
        found = {
            place: next(filter(None, (layout(place) for layout in FIXED_LAYOUTS)), None) for place in level
        }
        plain = [
            p
            for p in level
            if not found[p] and {IMAGE_WORDS, MASK_WORDS} <= {folder_role([n]) for n in subfolders(p)}
        ]
        listings = [listing for listing in found.values() if listing]
        if listings and plain:
            raise several_data_sets(folder, (relative(p, folder) for p in level if found[p] or p in plain))
        if listings or plain:
            return listings
        level = [
            below for place in level for below in subfolders(place).values() if os.access(below, os.R_OK)
        ]
    return []


def _joined(listings: list[Listing], folder: Path) -> Listing:
    """The parts of one data set, each laid out in a folder of its own."""
    first, *others = listings
    places = [relative(listing.root, folder) for listing in listings]
    parts = [part_of(place.split("/")) for place in places]
    kinds = {
        repr((own.layout, own.classes, own.channel_files, [*e.masks]))
        for own in listings
        for e in own.entries[:1]
    }
    if None in parts or len(kinds) > 1:
        raise several_data_sets(folder, places)
    for listing, part in zip(listings, parts, strict=True):
        for entry in listing.entries:
            entry.part = part
    if description := find_file(first.root, "dataset.json"):
        apply_description(first, description)
    for other in others:
        first.entries += other.entries
        first.problems += other.problems
        first.notes += [note for note in other.notes if note not in first.notes]
        first.descriptions |= other.descriptions
    first.root = common_folder(listing.root for listing in listings)
    return first
