"""Reading a mask file as one whole number per pixel. `meaning.py` says what the numbers stand for."""

from pathlib import Path

import cv2
import numpy as np

from ...errors import InputError
from ..formats.grids import sample
from ..formats.reading import read_scan
from ..formats.scan import Scan

COLOUR = 1 << 24  # a colour's number is COLOUR + 0xRRGGBB; a grey level is its own number
MAX_CLASSES = 32
TINT_TOLERANCE = 0.3

Tint = tuple[float, ...]
WHITE: Tint = (1.0, 1.0, 1.0)


def read_values(path: Path, *, indexed: bool) -> tuple[np.ndarray, Tint, Scan]:
    """A mask's numbers (H, W), the colour of its paint if they are shades of one, and the decoded file.

    With `indexed`, a coloured palette's indices are the numbers, rather than its colours.
    """
    scan = read_scan(path)
    if scan.samples not in (1, 3):
        raise InputError(f"{path}: it has {scan.samples} channels, so it is not a mask")
    if indexed and scan.indices is not None and scan.pixels.ndim == 3:
        return np.ascontiguousarray(scan.indices, np.uint8), WHITE, scan
    values, tint = _whole_numbers(scan.pixels, path), WHITE
    if scan.alpha is not None and scan.alpha.min() < scan.alpha.max():
        values = _on_black(values, scan.alpha)
    elif scan.alpha is not None and not scan.alpha.any():
        values = np.zeros(scan.alpha.shape, np.uint8)
    if values.ndim == 3:
        values, tint = _colour_numbers(values, path, lossy=scan.lossy)
    return values.astype(np.uint8 if values.max() < 256 else np.int32, copy=False), tint, scan


def distinct(values: np.ndarray) -> list[int]:
    if values.dtype == np.uint8:
        return np.flatnonzero(cv2.calcHist([values], [0], None, [256], [0, 256])).tolist()
    flat = values.ravel()
    return np.unique(np.append(flat[1:][flat[1:] != flat[:-1]], flat[0])).tolist()  # one value for each run


def filling_values(values: np.ndarray, *, tolerance: int) -> list[int]:
    """The values that fill a 3 × 3 patch somewhere: those of regions, not of edges."""
    image = values if values.dtype == np.uint8 else values.astype(np.float64)
    inside = values[cv2.morphologyEx(image, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) <= tolerance]
    return distinct(inside) if inside.size else []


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
    opacity = alpha / np.float32(alpha.max())
    painted = np.rint(values * (opacity[..., None] if values.ndim == 3 else opacity)).astype(values.dtype)
    return painted if painted.any() else np.rint(255 * opacity).astype(np.uint8)


def _colour_numbers(colours: np.ndarray, path: Path, *, lossy: bool) -> tuple[np.ndarray, Tint]:
    red, green, blue = np.moveaxis(colours >> (8 if colours.max() > 255 else 0), 2, 0).astype(np.int32)
    numbers = np.where((red == green) & (green == blue), red, COLOUR | red << 16 | green << 8 | blue)
    levels = distinct(numbers)
    tints = np.array(
        [[level >> 16 & 255, level >> 8 & 255, level & 255] for level in levels if level >= COLOUR]
    )
    if not len(tints):
        return numbers, WHITE
    # Shades of one colour that fill no region are that colour's soft edge.
    one_tint = np.ptp(tints / tints.max(axis=1, keepdims=True), axis=0).max() < TINT_TOLERANCE
    soft = one_tint and len(levels) - len(filling_values(numbers, tolerance=0)) > 3
    if not (lossy or soft or len(levels) > MAX_CLASSES + 1):
        return numbers, WHITE
    brightness = np.maximum(np.maximum(red, green), blue)
    bright = brightness > 0.75 * brightness.max()
    paint = np.stack([red[bright], green[bright], blue[bright]], axis=1) / brightness[bright, None]
    tint = np.median(paint, axis=0)
    if np.mean(np.abs(paint - tint).max(axis=1) > TINT_TOLERANCE) > 0.02:
        raise InputError(f"{path}: its colours blend into each other; save it as a PNG without smoothing")
    return brightness, tuple(tint.tolist())
