"""DICOM SEG and RTSTRUCT: named segments, laid on a volume by their place in space."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache, partial
from pathlib import Path

import cv2
import numpy as np
import pydicom
from skimage.draw import polygon

from ...errors import InputError
from ..formats.dicom import frame_geometry, group, pixel_spacing, read_dicom
from ..formats.reading import DECODERS, image_suffix
from ..formats.scan import LPS_TO_RAS
from ..formats.series import ANNOTATIONS, header_of
from ..inspection import FileFacts, ImageFacts
from ..layouts.listing import Listing
from ..masks.alignment import grid_to_space
from ..masks.drawings import Drawing
from ..masks.labels import structure_name
from ..masks.rules import UNNAMED

OFF_THE_SLICE = 0.3  # of the distance between slices


def apply_annotations(listing: Listing, images: Mapping[Path, ImageFacts]) -> None:
    """Replace each such file of a stack by its segments. In a structure's own column, they are merged."""
    segments: dict[Path, dict[int, str]] = {}
    for entry in listing.entries:
        is_stack = entry.image in images and images[entry.image].stack
        for sources in entry.masks.values() if is_stack else ():
            for file in [source for source in sources if isinstance(source, Path)]:
                try:
                    segments |= {file: _segments(file)} if _is_annotation(file) else {}
                except InputError as error:
                    listing.problems.append(str(error))
                    sources.remove(file)
    if not segments:
        return
    columns = list(listing.entries[0].masks)
    found = (name for own in segments.values() for name in own.values())
    names = sorted(set(found)) if columns == [UNNAMED] else columns
    listing.classes = {name: (value,) for value, name in enumerate(names, 1)}
    listing.layout, listing.layered = "DICOM SEG or RTSTRUCT", True
    listing.descriptions.update(segments)
    for entry in listing.entries:
        files = [
            (column, file) for column, own in entry.masks.items() for file in own if isinstance(file, Path)
        ]
        if entry.image in images:
            listing.problems += [
                f"{file}: it names no segments, as the other masks do"
                for _, file in files
                if file not in segments
            ]
        own = [
            (column or name, file, n) for column, file in files for n, name in segments.get(file, {}).items()
        ]
        sources_of = Counter(name for name, _ in {(name, file) for name, file, _ in own})
        if columns == [UNNAMED] and (twice := [name for name, count in sources_of.items() if count > 1]):
            both = " and ".join(file.name for name, file, _ in own if name == twice[0])
            listing.problems.append(f"{entry.image}: it has several masks of {twice[0]}, {both}; keep one")
        entry.masks = {
            UNNAMED: [
                Drawing(f, listing.classes[name][0], None, [(partial(_paint, f, n), True)])
                for name, f, n in own
            ]
        }


def referenced_series(path: Path) -> tuple[set[str], set[str]]:
    """The UIDs of the series, and of the images in them, on which a SEG or an RTSTRUCT was drawn."""
    with _naming(path):
        header = pydicom.dcmread(path, force=True, stop_before_pixels=True)
        studies = [
            study
            for frame in header.get("ReferencedFrameOfReferenceSequence", ())
            for study in frame.get("RTReferencedStudySequence", ())
        ]
        items = [item for study in studies for item in study.get("RTReferencedSeriesSequence", ())]
        items += header.get("ReferencedSeriesSequence", ())
        images = [
            image
            for item in items
            for key in ("ReferencedInstanceSequence", "ContourImageSequence")
            for image in item.get(key, ())
        ]
        return {item.SeriesInstanceUID for item in items}, {
            image.ReferencedSOPInstanceUID for image in images
        }


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # on a damaged file, pydicom raises nearly every kind
        raise InputError(f"{path}: cannot be read: {error}") from error


def _is_annotation(path: Path) -> bool:
    is_dicom = DECODERS.get(image_suffix(path.name), read_dicom) is read_dicom
    return is_dicom and path.is_file() and header_of(path).modality in ANNOTATIONS


def _segments(path: Path) -> dict[int, str]:
    """The names by number. A label map's 0 is its background."""
    with _naming(path):
        header = pydicom.dcmread(path, force=True, stop_before_pixels=True)
        if header.Modality == "SEG":
            named = {
                item.SegmentNumber: item.SegmentLabel for item in header.SegmentSequence if item.SegmentNumber
            }
        else:
            named = {item.ROINumber: item.ROIName for item in header.StructureSetROISequence}
        return {int(number): structure_name(name) for number, name in named.items()}


@lru_cache(maxsize=4)
def _dataset(path: Path, changed: int) -> pydicom.Dataset:
    return pydicom.dcmread(path, force=True)


def _paint(path: Path, number: int, canvas: np.ndarray, image: FileFacts, ink: bool) -> None:
    try:
        header = _dataset(path, path.stat().st_ctime_ns)
        (_paint_frames if header.Modality == "SEG" else _paint_contours)(header, number, canvas, image)
    except ValueError:
        raise
    except Exception as error:  # on a damaged file, pydicom raises nearly every kind
        raise ValueError(f"it is damaged: {error}") from error


def _paint_frames(header: pydicom.Dataset, number: int, canvas: np.ndarray, image: FileFacts) -> None:
    is_map, level = header.SegmentationType == "LABELMAP", header.get("MaximumFractionalValue", 0) / 2
    for frame, pixels in enumerate(header.pixel_array.reshape(-1, header.Rows, header.Columns)):
        if (
            not is_map
            and group(header, "SegmentIdentificationSequence", frame).ReferencedSegmentNumber != number
        ):
            continue
        if not (region := pixels == number if is_map else pixels > level).any():
            continue
        if not image.corners:  # A loop's frames lie nowhere, and go by their numbers.
            source = group(header, "DerivationImageSequence", frame).SourceImageSequence[0]
            canvas[int(source.ReferencedFrameNumber) - 1] |= region
            continue
        affine = frame_geometry(header, frame, pixel_spacing(header, frame) or (1, 1)).affine
        ends = np.array([[0, 0, 0, 1], [header.Columns, 0, 0, 1], [0, header.Rows, 0, 1]]) @ affine.T
        target, (origin, across, down) = _slice_through(ends, canvas, image)
        matrix = np.column_stack([(across - origin) / header.Columns, (down - origin) / header.Rows, origin])
        placed = cv2.warpAffine(
            region.view(np.uint8), matrix[::-1].copy(), target.shape[::-1], flags=cv2.INTER_NEAREST
        )
        target |= placed.view(bool)


def _paint_contours(header: pydicom.Dataset, number: int, canvas: np.ndarray, image: FileFacts) -> None:
    """A pixel is inside if its centre is. A contour within another is a hole."""
    items = [item for item in header.ROIContourSequence if item.ReferencedROINumber == number]
    for contour in (contour for item in items for contour in item.get("ContourSequence", ())):
        points = np.array(contour.ContourData, float).reshape(-1, 3)
        if contour.ContourGeometricType.startswith("CLOSED") and len(points) > 2:
            target, flat = _slice_through(np.c_[points, np.ones(len(points))] @ LPS_TO_RAS, canvas, image)
            target[polygon(flat[:, 0], flat[:, 1], target.shape)] ^= True


def _slice_through(points: np.ndarray, canvas: np.ndarray, image: FileFacts) -> tuple[np.ndarray, np.ndarray]:
    """The slice that holds points `(n, 4)` in RAS, and their rows and columns in it."""
    voxels = np.linalg.solve(grid_to_space(image), points.T).T[:, :3]
    axis = int(np.ptp(voxels, axis=0).round(3).argmin())
    index = round(voxels[:, axis].mean())
    if np.abs(voxels[:, axis] - index).max() > OFF_THE_SLICE or not 0 <= index < canvas.shape[axis]:
        raise ValueError(
            "it does not lie on the image's slices: it is of another series, or slices are missing"
        )
    return np.moveaxis(canvas, axis, 0)[index], np.delete(voxels, axis, axis=1)
