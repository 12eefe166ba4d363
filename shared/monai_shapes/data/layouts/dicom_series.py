"""Folders of DICOM slices that are cases as a whole, and the annotations that refer to them."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from ..exports.dicom_annotations import referenced_series
from ..formats.reading import image_suffix
from ..formats.series import ANNOTATIONS, DICOM_SUFFIXES, Header, headers_in, series_in
from ..masks.rules import UNNAMED
from ..pairing.matching import known_start
from ..store import in_threads
from .listing import Entry, Listing
from .names import stem_key


def dicom_headers(images: Sequence[Path]) -> list[Header]:
    folders = list(dict.fromkeys(image.parent for image in filter(_is_dicom, images)))
    return [header for own in in_threads(headers_in, folders, "Sorting DICOM files") for header in own]


def may_be_series(images: Sequence[Path]) -> bool:
    """Where DICOM files have masks of their own, they are 2D images. That needs no header."""
    names, others = {stem_key(f) for f in images if _is_dicom(f)}, [f for f in images if not _is_dicom(f)]
    if 2 * len(others) >= len(images) - len(others):
        return False
    named_alike = [f for f in others if known_start(stem_key(f), names, whole=True)]
    return all(image_suffix(file.name) in (".nii", ".nii.gz", ".nrrd") for file in named_alike)


def with_series(images: Sequence[Path], headers: Sequence[Header]) -> list[Path]:
    """Each series in place of its folder's slices."""
    series = {folder: series_in(folder) for folder in {header.path.parent for header in headers}}
    slices = {
        h.path for h in headers if series[h.path.parent] and h.cosines and h.modality not in ANNOTATIONS
    }
    return sorted(set(images).difference(slices).union(*series.values()))


def annotated_series(root: Path, headers: Sequence[Header]) -> Listing | None:
    """SEG and RTSTRUCT files name their series, so their own names and folders do not matter."""
    if not (annotations := [header.path for header in headers if header.modality in ANNOTATIONS]):
        return None
    listing, by_path = Listing("DICOM", root), {header.path: header for header in headers}
    stacks = {
        h.path: [h.path] for h in headers if h.frames > 1 and h.modality not in (*ANNOTATIONS, "RTDOSE")
    }
    for folder in {path.parent for path in by_path}:
        stacks |= series_in(folder)
    by_uid, masks = defaultdict(list), defaultdict(list)
    for image, files in sorted(stacks.items()):
        by_uid[by_path[files[0]].series].append(image)
    for path in annotations:
        series, instances = referenced_series(path)
        owners = [image for uid in series for image in by_uid[uid]]
        owners = [
            i for i in owners if any(by_path[file].instance in instances for file in stacks[i])
        ] or owners
        if len(owners) == 1:
            masks[owners[0]].append(path)
        else:
            found = f"fits {owners[0]} and {owners[1]}" if owners else "is not here"
            listing.problems.append(f"{path}: the series that it refers to {found}; pair them in a cases.csv")
    listing.entries = [Entry(image, {UNNAMED: [*masks[image]]}) for image in sorted(stacks)]
    listing.leave_out((image for image in stacks if not masks[image]), "are series without an annotation")
    return listing


def _is_dicom(image: Path) -> bool:
    return image_suffix(image.name) in ("", *DICOM_SUFFIXES)
