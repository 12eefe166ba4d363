"""Distances between the boundaries of two hard masks, defined as MONAI defines them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
from scipy.spatial import KDTree

_SIDE_NEIGHBOURS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))


def boundary_points(mask: np.ndarray) -> np.ndarray:
    """`(n, axes)` indices of the mask's pixels that share a side with the background or the frame."""
    pixels = mask.view(np.uint8)
    if mask.ndim == 2:
        interior = _eroded(pixels)
    else:
        interior = np.zeros_like(pixels)
        for index in range(1, len(pixels) - 1):
            interior[index] = _eroded(pixels[index]) & pixels[index - 1] & pixels[index + 1]
    return np.column_stack(np.unravel_index(np.flatnonzero(pixels > interior), mask.shape))


def _eroded(pixels: np.ndarray) -> np.ndarray:
    return cv2.erode(pixels, _SIDE_NEIGHBOURS, borderType=cv2.BORDER_CONSTANT, borderValue=(0,))


@dataclass(frozen=True)
class SurfaceDistances:
    """From each boundary pixel of one mask to the nearest of the other, in both directions."""

    from_prediction: np.ndarray
    from_truth: np.ndarray

    @classmethod
    def between(cls, prediction: np.ndarray, truth: np.ndarray, *, spacing: Sequence[float] = (1.0,)) -> Self:
        """Of two boolean masks in 2D or 3D, neither of them empty. `spacing` is along each axis."""
        predicted, true = (boundary_points(mask) * spacing for mask in (prediction, truth))
        return cls(_to_nearest(predicted, true), _to_nearest(true, predicted))

    def hd95(self) -> float:
        """The larger of the two directions' 95th percentiles."""
        return max(_percentile_95(self.from_prediction), _percentile_95(self.from_truth))

    def mean(self) -> float:
        return float(self._both().mean())

    def share_within(self, tolerance: float) -> float:
        """The surface Dice. A distance of just the tolerance is within it, however it was rounded."""
        return float((self._both() <= tolerance * (1 + 1e-9)).mean())

    def _both(self) -> np.ndarray:
        return np.concatenate([self.from_prediction, self.from_truth])


def _to_nearest(points: np.ndarray, targets: np.ndarray) -> np.ndarray:
    return KDTree(targets, leafsize=32, balanced_tree=False).query(points)[0]


def _percentile_95(values: np.ndarray) -> float:
    """As `np.percentile`, whose fixed cost is a third of scoring a small mask."""
    return float(np.interp(0.95 * (len(values) - 1), np.arange(len(values)), np.sort(values)))
