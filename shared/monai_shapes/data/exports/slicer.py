"""3D Slicer's `.seg.nrrd`: its header names the segments, and overlapping ones lie in layers."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import islice, takewhile
from pathlib import Path

import numpy as np
import scipy

from ...errors import InputError
from ..formats.scan import LPS_TO_RAS, as_stored, require_bearable
from ..inspection import FileFacts
from ..layouts.listing import Listing
from ..masks.alignment import grid_to_space
from ..masks.drawings import Drawing
from ..masks.labels import structure_name
from ..masks.rules import UNNAMED
from .shapes import paste

SEGMENT_FIELD = re.compile(r"Segment(\d+)_(Name|Layer|LabelValue):=(.*)")
AUTOMATIC_NAME = re.compile(r"segment(_\d+)+")

Segment = tuple[str, int, int]  # the name, the layer and the value


@dataclass(frozen=True)
class Header:
    segments: list[Segment]
    sizes: list[int]  # those above 1
    offset: list[int]  # of a cropped file's first voxel in its image


def apply_segments(listing: Listing, images: Mapping[Path, FileFacts], *, has_labels: bool) -> None:
    """Replace each file by its segments, unless the files are plain label maps whose names add nothing."""
    files = [(e.image, f) for e in listing.entries for f in e.masks.get(UNNAMED, ()) if isinstance(f, Path)]
    headers = {
        file: header for _, file in files if file.suffix.lower() == ".nrrd" and (header := _header(file))
    }
    segments = list(dict.fromkeys(segment for header in headers.values() for segment in header.segments))
    others = [file for _, file in files if file not in headers]
    is_uncropped = all(
        sorted(images[i].shape) == sorted(headers[f].sizes) for i, f in files if f in headers and i in images
    )
    is_plain = is_uncropped and _is_one_to_one(segments) and not _is_layered(segments)
    is_numbered = has_labels or all(AUTOMATIC_NAME.fullmatch(name) for name, _, _ in segments)
    if not headers or (is_plain and (is_numbered or (others and not listing.classes))):
        return
    _name_classes(listing, segments, others)
    for entry in listing.entries:
        own = entry.masks[UNNAMED]
        entry.masks[UNNAMED] = [file for file in own if file not in headers] + [
            Drawing(
                file,
                listing.classes[name][0],
                None,
                [(partial(_paint, file, layer, value, header.offset), True)],
            )
            for file in own
            if isinstance(file, Path) and (header := headers.get(file))
            for name, layer, value in header.segments
        ]
    listing.descriptions.update(headers)


def _name_classes(listing: Listing, segments: list[Segment], others: list[Path]) -> None:
    """`others` are the masks that list no segments."""
    if not listing.classes:  # Otherwise the layout names their values.
        listing.layout = "3D Slicer"
        listing.problems += [f"{file}: it names no segments, as the other masks do" for file in others]
    listing.layered = _is_layered(segments)
    for name, _, _ in segments:
        listing.classes.setdefault(name, (1 + max([0, *(own[0] for own in listing.classes.values())]),))
    if _is_one_to_one(segments) and not others:
        listing.aliases = {str(value): listing.classes[name] for name, _, value in segments}


def _is_one_to_one(segments: list[Segment]) -> bool:
    return len(segments) == len({name for name, _, _ in segments}) == len({value for _, _, value in segments})


def _is_layered(segments: list[Segment]) -> bool:
    return any(layer for _, layer, _ in segments)


def _header(path: Path) -> Header | None:
    try:
        with path.open("rb") as file:
            text = b"".join(
                islice(takewhile(lambda line: line not in (b"\n", b"\r\n"), file), 100_000)
            ).decode(errors="replace")
    except OSError:
        return None  # Inspecting the file reports it.
    fields: dict[int, dict[str, str]] = defaultdict(dict)
    for number, key, value in SEGMENT_FIELD.findall(text):
        fields[int(number)][key] = value.strip()
    if not fields and "Segmentation_" not in text:
        return None

    def numbers(key: str) -> list[int]:
        line = re.search(rf"^{key}:=?(.*)", text, re.MULTILINE)
        return [int(number) for number in line[1].split()] if line else []

    try:  # Before version 4.11, each segment had a layer of its own.
        segments = [
            (structure_name(own["Name"]), int(own.get("Layer", number)), int(own.get("LabelValue", 1)))
            for number, own in sorted(fields.items())
        ]
        offset = numbers("Segmentation_ReferenceImageExtentOffset")
        return Header(segments, [size for size in numbers("sizes") if size > 1], offset)
    except (KeyError, ValueError) as error:
        raise InputError(f"{path}: its list of segments is damaged: {error}") from error


@lru_cache(maxsize=8)
def _voxels(path: Path, changed: int) -> tuple[np.ndarray, np.ndarray]:
    """(x, y, z, layer), and the voxel-to-RAS matrix."""
    import SimpleITK  # a large library that most data never needs

    reader = SimpleITK.ImageFileReader()
    reader.SetImageIO("NrrdImageIO")
    reader.SetFileName(str(path))
    try:
        reader.ReadImageInformation()
        size = (*reader.GetSize(), 1)[:3]
        if reader.GetDimension() > 3:
            raise ValueError("it is a sequence of segmentations; save each as a file")
        require_bearable(tuple(max(side, 2) for side in size))
        volume = reader.Execute()
    except RuntimeError as error:
        raise ValueError("it is truncated, or not a NRRD file") from error
    axes, affine = volume.GetDimension(), np.eye(4)
    affine[:axes, :axes] = np.reshape(volume.GetDirection(), (axes, axes)) * volume.GetSpacing()
    affine[:axes, 3] = volume.GetOrigin()
    return SimpleITK.GetArrayFromImage(volume).reshape(*size[::-1], -1).transpose(
        2, 1, 0, 3
    ), LPS_TO_RAS @ affine


def _paint(
    path: Path, layer: int, value: int, offset: list[int], canvas: np.ndarray, image: FileFacts, ink: bool
) -> None:
    voxels, affine = _voxels(path, path.stat().st_ctime_ns)
    if not 0 <= layer < voxels.shape[3]:
        raise ValueError(f"its header names the layer {layer}, which it lacks")
    region = voxels[..., layer] == value
    if not region.any():
        return
    if canvas.ndim == 3:
        canvas[_in_volume(region, affine, image)] = ink
        return
    if min(region.shape) > 1:
        raise ValueError("it is a volume, and the image is 2D")
    if (
        image.corners
        and (placed := _in_space(region, affine, np.array(image.corners), canvas.shape)) is not None
    ):
        canvas[placed] = ink
        return
    plane, stored = (
        region.squeeze(int(2 - np.argmin(region.shape[::-1]))).T,
        as_stored(canvas, image.orientation),
    )
    if plane.shape != stored.shape and (image.corners or len(offset) < 2):
        raise ValueError("its size and its place in space differ from the image's")
    left, top = (0, 0) if plane.shape == stored.shape else offset[:2]
    if top + plane.shape[0] > stored.shape[0] or left + plane.shape[1] > stored.shape[1]:
        raise ValueError("it is larger than the image")
    paste(stored, plane, left, top, ink)  # Slicer shows a picture as it is stored.


def _in_volume(region: np.ndarray, affine: np.ndarray, image: FileFacts) -> np.ndarray:
    """The region on a stack's grid. Slicer may crop it, or keep it on a finer grid."""
    if not image.corners:
        if list(region.shape[::-1]) != image.shape:
            raise ValueError("its size differs from the image's")
        return region.T
    matrix = np.linalg.inv(affine) @ grid_to_space(image)
    placed = scipy.ndimage.affine_transform(
        region, matrix, output_shape=image.shape, order=0, mode="grid-constant"
    )
    if placed.sum() * abs(np.linalg.det(matrix)) < 0.5 * region.sum():
        raise ValueError("its header puts it elsewhere than its image")
    return placed


def _in_space(
    region: np.ndarray, affine: np.ndarray, corners: np.ndarray, shape: tuple[int, ...]
) -> np.ndarray | None:
    """The region on the image's grid. None if the header has lost its origin, but not its axes."""
    to_voxels = np.linalg.inv(affine)
    start, below, beside = (
        to_voxels @ [*corner, 1] for corner in (corners[0, 0], corners[1, 0], corners[0, 1])
    )
    steps = np.column_stack(
        [(below - start) / (shape[0] - 1), (beside - start) / (shape[1] - 1), np.zeros(4)]
    )[:3]
    placed = scipy.ndimage.affine_transform(
        region, steps, start[:3], (*shape, 1), order=0, mode="grid-constant"
    )[..., 0]
    area = np.linalg.norm(np.cross(steps[:, 0], steps[:, 1]))  # of a pixel, in voxels
    if abs(placed.sum() * area - region.sum()) <= (0.5 if abs(area - 1) > 0.01 else 0.01) * region.sum():
        return placed
    in_plane = np.delete(steps[:, :2], 2 - np.argmin(region.shape[::-1]), axis=0)
    if in_plane[1, 0] > abs(in_plane[0, 0]) and in_plane[0, 1] > abs(in_plane[1, 1]):
        return None
    raise ValueError("its header puts it elsewhere than its image, with other axes")
