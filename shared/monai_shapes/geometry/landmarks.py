"""Corresponding points on outlines, closer together where the outline bends.

A point is the complex number x + iy, in fractions of the image's width and height.
"""

from functools import cache

import numpy as np
from scipy.interpolate import BSpline

from .contours import outer_contour, resample_evenly

DENSE_POINTS = 512
PIXELS_PER_ARC = 6
FEWEST_ARCS, MOST_ARCS = 8, 64


def mask_landmarks(masks: np.ndarray, count: int) -> np.ndarray:
    """Landmarks `(..., count)` around masks `(..., H, W)`, all in one direction and from the top.

    A mask in several pieces gives its largest, holes are ignored, and an empty mask gives NaN.
    """
    height, width = masks.shape[-2:]
    landmarks = np.full((*masks.shape[:-2], count), np.nan, dtype=complex)
    for index in np.ndindex(masks.shape[:-2]):
        contour = outer_contour(masks[index])
        if contour is not None:
            x, y = resample_evenly(contour, DENSE_POINTS).T + 0.5
            points = sample_by_curvature(smooth(x + 1j * y), count)
            landmarks[index] = points.real / width + 1j * points.imag / height
    return landmarks


def smooth(outline: np.ndarray) -> np.ndarray:
    """The closed chain of cubic Bézier arcs that is nearest to an evenly sampled outline, given in pixels."""
    perimeter = np.abs(outline - np.roll(outline, 1)).sum()
    basis = _spline_basis(len(outline), int(np.clip(perimeter / PIXELS_PER_ARC, FEWEST_ARCS, MOST_ARCS)))
    return basis @ (outline @ basis)


@cache
def _spline_basis(samples: int, arcs: int) -> np.ndarray:
    """An orthonormal basis of the periodic cubic B-splines, which are Bézier arcs that join smoothly."""
    position = (np.arange(samples)[:, None] * arcs / samples - np.arange(arcs)) % arcs
    bump = BSpline.basis_element(np.arange(5), extrapolate=False)
    return np.linalg.qr(np.nan_to_num(bump(position)))[0].astype(complex)


def sample_by_curvature(outline: np.ndarray, count: int, *, base: float = 1.0) -> np.ndarray:
    """`count` points at equal steps of ∫ (base + |κ| / mean |κ|) ds along a smooth, closed outline."""
    edges = np.roll(outline, -1) - outline
    turns = np.abs(np.angle(edges * np.roll(edges, 1).conj()))
    bends = turns + np.roll(turns, -1)
    steps = (base * np.abs(edges) / np.abs(edges).sum() + bends / bends.sum()) / (base + 1)
    position = np.cumsum(steps) - steps
    start = _top(outline.imag, position, steps)
    return np.interp(start + np.arange(count) / count, position, outline, period=1)


def _top(y: np.ndarray, position: np.ndarray, steps: np.ndarray) -> float:
    """Where the first harmonic of y is least. The topmost point itself jumps about on a flat top."""
    harmonic = np.sum((y - y @ steps) * np.exp(2j * np.pi * position) * steps)
    return float(np.angle(-harmonic) / (2 * np.pi))
