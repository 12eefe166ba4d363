"""Resizing pixels, and scaling their intensities to bytes."""

from collections.abc import Sequence
from math import log2

import cv2
import numpy as np

CLIPPED_PERCENT = 0.5  # at each end, so that a hot pixel or burnt-in text does not set the contrast
OPENCV_TYPES = (np.uint8, np.uint16, np.int16, np.float32)


def resize(pixels: np.ndarray, size: int | Sequence[int]) -> np.ndarray:
    """Stretch to a square or to (H, W): linearly to the nearest power of two times that, then by averaging.

    That smooths as resizing by area does, in a third of the time.
    """
    shape = (size, size) if isinstance(size, int) else size
    if pixels.dtype not in OPENCV_TYPES:
        pixels = pixels.astype(np.float32)
    if pixels.shape[:2] == tuple(shape):
        return pixels
    if pixels.ndim == 3 and pixels.shape[2] > 4:  # More than OpenCV averages at once.
        return np.dstack([resize(plane, shape) for plane in np.moveaxis(pixels, 2, 0)])
    height, width = (
        new << max(0, round(log2(old / new))) for old, new in zip(pixels.shape, shape, strict=False)
    )
    pixels = cv2.resize(pixels, (width, height), interpolation=cv2.INTER_LINEAR)
    return cv2.resize(pixels, (shape[1], shape[0]), interpolation=cv2.INTER_AREA)


def sample(values: np.ndarray, size: int | Sequence[int]) -> np.ndarray:
    """The values `(..., H, W)` under the pixel centres of another grid."""
    for axis, count in zip((-2, -1), (size, size) if isinstance(size, int) else size, strict=True):
        if count != values.shape[axis]:
            values = values.take((2 * np.arange(count) + 1) * values.shape[axis] // (2 * count), axis)
    return values


def scale_intensity(
    pixels: np.ndarray, *, channels: int, window: Sequence[float] | None, headroom: float = 0
) -> np.ndarray:
    """Map (H, W) or (H, W, 3) to uint8 (channels, H, W).

    `window` gives the values that become 0 and 255. Without it they are percentiles of this image, moved
    outwards by `headroom` times their distance, so that a tiny bright or dark object is not clipped.
    """
    if pixels.ndim == 3 and channels == 1:
        pixels = cv2.cvtColor(pixels.astype(np.float32), cv2.COLOR_RGB2GRAY)
    low, high = own_window(pixels, headroom) if window is None else window
    gain = 255 / (high - low) if high > low else 0.0
    scaled = cv2.addWeighted(pixels, gain, pixels, 0, -low * gain, dtype=cv2.CV_8U)  # rounds and clips
    return np.stack(cv2.split(scaled) if scaled.ndim == 3 else [scaled] * channels)


def own_window(pixels: np.ndarray, headroom: float) -> tuple[float, float]:
    """Of an image, or of a stack: there it looks at some 64 slices."""
    step = max(1, len(pixels) // 64)
    ordered = np.sort(pixels[step // 2 :: step, step // 2 :: step].astype(np.float32), axis=None)
    clipped = int(len(ordered) * CLIPPED_PERCENT / 100)
    low, high = (float(ordered[clipped]), float(ordered[-1 - clipped])) if len(ordered) else (0.0, 0.0)
    if high > low and not headroom:
        return low, high
    margin = headroom * (high - low) or np.inf
    return max(float(pixels.min()), low - margin), min(float(pixels.max()), high + margin)
