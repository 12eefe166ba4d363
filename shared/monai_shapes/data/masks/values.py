"""Reading a mask file as one whole number per pixel. `meaning.py` says what the numbers stand for."""

from collections import Counter
from pathlib import Path

import cv2
import numpy as np

from ...errors import InputError
from ..formats.grids import sample
from ..formats.reading import read_scan
from ..formats.scan import Scan
from ..formats.slicing import tall

COLOUR = 1 << 24  # a colour's number is COLOUR + 0xRRGGBB; a grey level is its own number
MAX_CLASSES = 32
TINT_TOLERANCE = 0.3
BAND_PIXELS = 1 << 21
SQUARE = np.ones((3, 3), np.uint8)

Tint = tuple[float, ...]
WHITE: Tint = (1.0, 1.0, 1.0)


def read_values(path: Path, *, indexed: bool) -> tuple[np.ndarray, Tint, Scan]:
    """A mask's numbers, the colour of its paint if they are shades of one, and the decoded file.

    With `indexed`, a palette's indices are the numbers, rather than its colours.
    """
    scan = read_scan(path)
    if scan.samples not in (1, 3) or scan.has_contrasts:
        raise InputError(f"{path}: it has {scan.samples} channels, so it is not a mask")
    if indexed and scan.indices is not None:
        return np.ascontiguousarray(scan.indices, np.uint8), WHITE, scan
    values, tint = _whole_numbers(tall(scan.pixels) if scan.stack else scan.pixels, path), WHITE
    if scan.alpha is not None and scan.alpha.min() < scan.alpha.max():
        values = _on_black(values, scan.alpha)
    elif scan.alpha is not None and not scan.alpha.any():
        values = np.zeros(scan.alpha.shape, np.uint8)
    if values.ndim == 3:
        values, tint = _colour_numbers(values, path, lossy=scan.lossy)
    values = values.astype(np.uint8 if values.max() < 256 else np.int32, copy=False)
    return values.reshape(scan.shape), tint, scan


def bands(values: np.ndarray) -> list[slice]:
    """Rows to work on at a time, so that no step takes a multiple of a large mask's memory."""
    rows = max(1, BAND_PIXELS // values.shape[1])
    return [slice(start, start + rows) for start in range(0, len(values), rows)]


def areas(values: np.ndarray) -> dict[int, int]:
    """The number of pixels of each value, in rising order of the values."""
    counts: Counter[int] = Counter()
    for band in bands(values):
        flat = values[band].reshape(1, -1)
        if values.dtype == np.uint8:
            sums = cv2.calcHist([flat], [0], None, [256], [0, 256]).ravel()
            found = np.flatnonzero(sums)
            sums = sums[found]
        else:
            starts = np.append(0, 1 + np.flatnonzero(flat[0, 1:] != flat[0, :-1]))  # of runs of one value
            found, runs = np.unique(flat[0, starts], return_inverse=True)
            sums = np.bincount(runs, np.diff(starts, append=flat.size))
        counts.update(dict(zip(found.tolist(), sums.astype(int).tolist(), strict=True)))
    return dict(sorted(counts.items()))


def filling_values(values: np.ndarray, *, tolerance: int) -> list[int]:
    """The values that fill a 3 × 3 patch somewhere: those of regions, not of edges."""
    found: set[int] = set()
    for band in bands(values):
        above = min(band.start, 1)
        padded = values[band.start - above : band.stop + 1]
        image = padded if values.dtype == np.uint8 else padded.astype(np.float64)
        flat = (
            cv2.morphologyEx(image, cv2.MORPH_GRADIENT, SQUARE)[above:][: band.stop - band.start] <= tolerance
        )
        if flat.any():
            found.update(areas(values[band][flat][None]))
    return sorted(found)


def is_flat(values: np.ndarray) -> bool:
    """Whether it is made of regions of one value each, as a map of many numbered objects is."""
    rows = values[:: max(1, len(values) // 256)]
    inside = rows[:, 1:] != 0
    return bool(np.count_nonzero((rows[:, 1:] == rows[:, :-1]) & inside) >= 0.6 * np.count_nonzero(inside))


def is_photograph(values: np.ndarray) -> bool:
    """In a mask, however noisy or soft, most pixels lie near a few levels."""
    counts = np.sort(np.histogram(sample(values, 64), bins=16)[0])
    return bool(counts[-4:].sum() < 0.7 * counts.sum())


def describe(value: int) -> str:
    return f"#{value - COLOUR:06x}" if value >= COLOUR else str(value)


def _whole_numbers(pixels: np.ndarray, path: Path) -> np.ndarray:
    if pixels.dtype.kind != "u" and pixels.min() < 0:
        raise InputError(f"{path}: it holds negative values, so it is not a mask")
    if pixels.dtype.kind != "f":
        return pixels
    rounded = np.rint(pixels)
    is_probability = pixels.max() <= 1 and np.abs(pixels - rounded).max() > 1e-3
    return (np.rint(255 * pixels) if is_probability else rounded).astype(np.int32)


def _on_black(values: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """What is painted on a transparent layer. Black paint counts if there is no other."""
    full, painted = np.float32(alpha.max()), np.empty(values.shape, values.dtype)
    for band in bands(values):
        opacity = alpha[band] / full
        painted[band] = np.rint(values[band] * (opacity[..., None] if values.ndim == 3 else opacity))
    if painted.any():
        return painted
    return np.concatenate([np.rint(255 * (alpha[band] / full)).astype(np.uint8) for band in bands(alpha)])


def _colour_numbers(colours: np.ndarray, path: Path, *, lossy: bool) -> tuple[np.ndarray, Tint]:
    if colours.max() > 255:
        colours = colours >> 8
    colours, numbers = colours.astype(np.uint8, copy=False), np.empty(colours.shape[:2], np.int32)
    for band in bands(colours):
        red, green, blue = np.moveaxis(colours[band], 2, 0).astype(np.int32)
        numbers[band] = np.where(
            (red == green) & (green == blue), red, COLOUR | red << 16 | green << 8 | blue
        )
    counts = areas(numbers)
    levels = np.array(list(counts))
    if levels[-1] < COLOUR:
        return numbers, WHITE
    shown = np.where(levels[:, None] >= COLOUR, levels[:, None] >> [16, 8, 0] & 255, levels[:, None])
    brightness = shown.max(axis=1)
    paints = shown / np.maximum(brightness, 1)[:, None]
    if not lossy:
        # Shades of one colour that fill no region are that colour's soft edge.
        one_tint = np.ptp(paints[levels >= COLOUR], axis=0).max() < TINT_TOLERANCE
        edges = len(levels) - len(filling_values(numbers, tolerance=0))
        if not (one_tint and edges > 3) and (len(levels) <= MAX_CLASSES + 1 or edges < len(levels) / 4):
            return numbers, WHITE
    weights = np.array(list(counts.values())) * (brightness > 0.75 * brightness.max())
    tint = paints[weights.argmax()]
    if weights[np.abs(paints - tint).max(axis=1) > TINT_TOLERANCE].sum() > 0.02 * weights.sum():
        raise InputError(f"{path}: its colours blend into each other; save it as a PNG without smoothing")
    return np.maximum(np.maximum(colours[..., 0], colours[..., 1]), colours[..., 2]), tuple(tint.tolist())
