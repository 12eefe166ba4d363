"""Telling outlines from regions, and filling them."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from .values import SQUARE

SOLID, THIN, OUTLINE = "solid", "thin", "outline"
SKETCH_SIDE, WORKING_SIDE = 128, 1024
PEN_WIDTH = 3.5  # pixels; a wider ring is an outline only if it is a small part of what it encloses
MAX_STROKE_SHARE, MAX_PEN_SHARE = 0.25, 0.6
ON_THE_RIM = 0.8  # of the strokes; a network of vessels or membranes encloses regions too, but crosses them
WIDEST_GAP = 0.2  # of the outline's extent
MIN_GAIN = 1.3  # an outline is closed once filling makes it this much larger
SMALLEST_OUTLINE = 8  # pixels across
MOST_CLASSES = 8

Box = tuple[slice, slice]


def form_of(values: np.ndarray, found: Sequence[int], *, is_map: bool) -> str:
    """OUTLINE if any value is a stroke around background, THIN for other strokes, or else SOLID."""
    level = 0 if is_map else found[-1] // 2
    step = max(1, max(values.shape) // SKETCH_SIDE)
    sketch = values[::step, ::step]
    by_value = is_map and 2 < len(found) <= MOST_CLASSES + 1
    forms = set()
    for value in found[1:] if by_value else [None]:
        if not _is_solid(sketch > level if value is None else sketch == value):
            painted = _shrunk(values > level)
            forms.add(_form(painted if value is None else _shrunk(values == value), painted))
    return OUTLINE if OUTLINE in forms else THIN if THIN in forms else SOLID


def fill(strokes: np.ndarray) -> tuple[np.ndarray, bool]:
    """The regions inside a boolean mask's outlines, and whether all of them could be closed."""
    filled, remaining = _without_holes(strokes), strokes.copy()
    for box, piece in _pieces(filled):
        if piece.sum() >= MIN_GAIN * (strokes[box] & piece).sum() or _is_solid(strokes[box] & piece):
            remaining[box] &= ~piece
    if not remaining.any():
        return filled, True
    radius, (_, _, width, height) = 1, cv2.boundingRect(remaining.view(np.uint8))
    while remaining.any() and 2 * radius <= max(4, WIDEST_GAP * max(width, height)):
        closed = _closed(remaining, radius)
        filled |= closed
        remaining &= ~closed
        radius += max(1, radius // 2)
    all_closed = True
    for box, piece in _pieces(remaining & ~_inside(filled)):
        if max(piece.shape) >= SMALLEST_OUTLINE:
            cut_off = _cut_off(box, piece, filled.shape)
            filled |= cut_off
            all_closed &= bool(cut_off.any()) or max(piece.shape) ** 2 < filled.sum() / 10
    return filled, all_closed


def _form(strokes: np.ndarray, painted: np.ndarray) -> str:
    area = np.count_nonzero(strokes)
    if not area:
        return SOLID
    filled = fill(strokes)[0]
    share = area / np.count_nonzero(filled)
    outlines, _ = cv2.findContours(strokes.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    width = 2 * area / max(1.0, sum(cv2.arcLength(outline, True) for outline in outlines))
    if share > (MAX_PEN_SHARE if width <= PEN_WIDTH else MAX_STROKE_SHARE):
        return THIN if sum(map(len, outlines)) > 2 * SMALLEST_OUTLINE and width <= 2 * PEN_WIDTH else SOLID
    core = _distance_inside(filled) > width + 1.5
    on_the_rim = strokes & ~core & (_distance_inside(~core) <= 2 * width + 3)
    is_hollow = np.count_nonzero(painted & core) < np.count_nonzero(core) / 2
    return OUTLINE if is_hollow and np.count_nonzero(on_the_rim) >= ON_THE_RIM * area else THIN


def _closed(strokes: np.ndarray, radius: int) -> np.ndarray:
    """The objects whose outlines close when they are thickened by `radius`."""
    margin = radius + 2
    thick = _distance_inside(~np.pad(strokes, margin)) <= radius + 0.5
    hollows = _without_holes(thick) & ~thick
    # The hollow grows back to the stroke's inner side, which bridges a gap without a notch.
    regions = _distance_inside(~hollows) <= radius + 1 if hollows.any() else hollows
    joined = _without_holes(regions[margin:-margin, margin:-margin] | strokes)
    for box, piece in _pieces(joined.copy()):
        if piece.sum() < MIN_GAIN * (strokes[box] & piece).sum():
            joined[box] &= ~piece
    return joined


def _cut_off(box: Box, piece: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """What a stroke that ends on the image's border parts from the larger rest of the image."""
    stroke = np.zeros(shape, bool)
    if not any(side.start == 0 or side.stop == length for side, length in zip(box, shape, strict=True)):
        return stroke
    stroke[box] = piece
    _, sides, sizes, _ = cv2.connectedComponentsWithStats((~stroke).view(np.uint8), connectivity=4)
    cut_off = sides != 1 + sizes[1:, cv2.CC_STAT_AREA].argmax() if len(sizes) > 2 else stroke
    return cut_off & (cut_off.sum() >= MIN_GAIN * piece.sum())


def _pieces(mask: np.ndarray) -> Iterator[tuple[Box, np.ndarray]]:
    _, numbers, boxes, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
    for number, (x, y, width, height, _) in enumerate(boxes[1:].tolist(), 1):
        box = np.s_[y : y + height, x : x + width]
        yield box, numbers[box] == number


def _without_holes(mask: np.ndarray) -> np.ndarray:
    canvas = np.pad(mask, 1).view(np.uint8)
    cv2.floodFill(canvas, None, (0, 0), (2,))
    return canvas[1:-1, 1:-1] != 2


def _is_solid(mask: np.ndarray) -> bool:
    """Whether most of it lies three pixels or more from the background."""
    core = cv2.erode(np.pad(mask, 1).view(np.uint8), SQUARE, iterations=2)
    return bool(
        cv2.countNonZero(core) > 0.5 * np.count_nonzero(mask) and 2 * mask.sum() > _without_holes(mask).sum()
    )


def _inside(mask: np.ndarray) -> np.ndarray:
    return cv2.erode(mask.view(np.uint8), SQUARE, iterations=4).view(bool)


def _distance_inside(mask: np.ndarray) -> np.ndarray:
    return cv2.distanceTransform(mask.view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_5)


def _shrunk(mask: np.ndarray) -> np.ndarray:
    """At most WORKING_SIDE across, with every stroke kept."""
    step = -(-max(mask.shape) // WORKING_SIDE)
    if step == 1:
        return mask
    return cv2.dilate(mask.view(np.uint8), np.ones((step, step), np.uint8))[::step, ::step] > 0
