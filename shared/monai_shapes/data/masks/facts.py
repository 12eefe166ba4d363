"""What is remembered of each mask file: the evidence from which its meaning is decided."""

from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np

from ...errors import InputError
from ...geometry.pieces import numbered_pieces
from ..formats.scan import Scan
from ..formats.slicing import tall, telling_slices
from ..inspection import Arrays, FileFacts, Inspector, file_facts
from .outlines import SOLID, form_of
from .values import MAX_CLASSES, SQUARE, areas, bands, filling_values, is_flat, is_photograph, read_values

MAX_VALUES = 4096
EDGE_MARGIN = 0.2  # a value this near to 0 or to the peak, as a share of the peak, may be noise
SKETCH_SIDE, VOLUME_SKETCH_SIDE = 256, 64


@dataclass(frozen=True, slots=True)
class MaskFacts(FileFacts):
    values: list[int]
    filling: list[int] = field(default_factory=list)  # the values that fill a region
    corner_values: list[int] = field(default_factory=list)
    tint: list[float] = field(default_factory=list)
    lossy: bool = False
    form: str = SOLID
    palette: list[list[int]] | None = None  # each index that is used, and the value that it shows
    coloured: bool = False
    # The rest is known for lossless files of a few values.
    areas: list[int] = field(default_factory=list)  # of each value
    detached: list[int] = field(default_factory=list)  # thin values that are not a brighter one's edge
    objects: list[list[float]] = field(default_factory=list)  # a value, its pieces, and its centre in [0, 1]²
    drawn: list[list[int]] = field(default_factory=list)  # a stack's: along each axis, the slices with a mask


def mask_inspector(*, indexed: bool) -> Inspector[MaskFacts]:
    """Its one array is "values", at the mask's own size."""
    name = "mask-indices" if indexed else "mask-values"
    return Inspector(name, MaskFacts, lambda path: _inspect_mask(path, indexed))


def _inspect_mask(path: Path, indexed: bool) -> tuple[MaskFacts, Arrays]:
    whole, tint, scan = read_values(path, indexed=indexed)
    values = tall(whole) if scan.stack else whole
    counts = areas(values)
    found, peak = list(counts), max(counts)
    is_few = len(found) <= MAX_CLASSES + 1
    if not is_few and (len(found) > MAX_VALUES or is_photograph(values)) and not is_flat(values):
        raise InputError(f"{path}: it holds {len(found)} different values, so it is not a mask")
    if len(found) <= 2 or (scan.lossy and not any(abs(v / peak - 0.5) < 0.5 - EDGE_MARGIN for v in found)):
        filling = [peak]
    else:
        filling = filling_values(values, tolerance=peak // 32 if scan.lossy else 0)
    is_map = is_few and not scan.lossy
    typical, drawn = whole, []
    if scan.stack:
        painted = whole > (peak // 2 if scan.lossy else 0)
        typical, drawn = whole[next(iter(telling_slices(painted, 1)), 0)], drawn_slices(painted)
    facts = MaskFacts(
        **file_facts(whole, scan),
        values=found,
        filling=filling,
        corner_values=values[[0, 0, -1, -1], [0, -1, 0, -1]].tolist(),
        tint=list(tint),
        lossy=scan.lossy,
        form=form_of(typical, found, is_map=is_map),
        palette=_palette(values, scan),
        coloured=scan.samples == 3,
        areas=list(counts.values()) if is_map else [],
        detached=_detached(values, counts, filling) if is_map else [],
        objects=(_solids if scan.stack else _objects)(whole, found) if is_map and len(found) > 2 else [],
        drawn=drawn,
    )
    return facts, {"values": whole}


def drawn_slices(painted: np.ndarray) -> list[list[int]]:
    """Along each axis of a boolean stack, the slices that hold any of it."""
    shadow = painted.max(axis=0)
    return [np.flatnonzero(each).tolist() for each in (painted.any((1, 2)), shadow.any(1), shadow.any(0))]


def _palette(values: np.ndarray, scan: Scan) -> list[list[int]] | None:
    if scan.indices is None:
        return None
    shown = np.full(int(scan.indices.max()) + 1, -1)
    for band in bands(values):
        shown[scan.indices.reshape(values.shape)[band].astype(np.intp)] = values[band]
    return [[index, value] for index, value in enumerate(shown.tolist()) if value >= 0]


def _detached(values: np.ndarray, counts: dict[int, int], filling: list[int]) -> list[int]:
    thin = [value for value in list(counts)[1:-1] if value not in filling]
    if not thin or values.dtype != np.uint8:
        return []
    highest = areas(np.where(cv2.dilate(values, SQUARE) == values, values, np.uint8(0)))
    return [value for value in thin if highest.get(value, 0) > counts[value] / 2]


def _objects(values: np.ndarray, found: list[int]) -> list[list[float]]:
    step = -(-max(values.shape) // SKETCH_SIDE)
    sketch, objects = values[::step, ::step], []
    for value in found[1:]:
        count, _, sizes, centres = cv2.connectedComponentsWithStats((sketch == value).view(np.uint8))
        if count > 1:
            centre = np.average(centres[1:], axis=0, weights=sizes[1:, cv2.CC_STAT_AREA]) / sketch.shape[::-1]
            objects.append([value, count - 1, *centre.round(3).tolist()])
    return objects


def _solids(values: np.ndarray, found: list[int]) -> list[list[float]]:
    """As `_objects`, in a stack."""
    sketch = values[tuple(slice(None, None, -(-side // VOLUME_SKETCH_SIDE)) for side in values.shape)]
    objects = []
    for value in found[1:]:
        if (region := sketch == value).any():
            _, y, x = (np.argwhere(region).mean(axis=0) / sketch.shape).round(3).tolist()
            objects.append([value, numbered_pieces(region)[1], x, y])
    return objects
