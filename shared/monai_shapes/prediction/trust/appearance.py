"""Whether an image looks like the training images, by its tones, colour, texture and layout."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import cv2
import numpy as np

SIDE, BANDS, CELLS = 128, 5, 3
PERCENTILES = (5, 25, 50, 75, 95)
FEWEST_IMAGES = 10
PARTS = 5  # Each is measured against the others, to learn how far an unseen image of the same kind lies.
# The least spread of any feature, and how far correlations are shrunk. Few images fix neither well.
LEAST_SPREAD, SHRINKAGE = 0.01, 0.1
USUAL_SHARE, MARGIN = 0.95, 1.4


def appearance_of(view: np.ndarray) -> np.ndarray:
    """A few dozen numbers of about unit range, for a view `(C, H, W)` of bytes or in [0, 1]."""
    small = [cv2.resize(plane, (SIDE, SIDE), interpolation=cv2.INTER_AREA) for plane in view]
    planes = np.array(small, np.float32) / (255 if view.dtype == np.uint8 else 1)
    grey = planes.mean(0)
    tones = np.sort(grey[::2, ::2], axis=None)
    tints = (planes - grey).reshape(len(planes), -1)
    layout = cv2.resize(grey, (CELLS, CELLS), interpolation=cv2.INTER_AREA).ravel() - grey.mean()
    texture, level = [], grey
    for _ in range(BANDS):
        texture += [np.abs(np.diff(level, axis=axis)).mean() for axis in (0, 1)]
        level = cv2.pyrDown(level)
    percentiles = tones[np.array(PERCENTILES) * len(tones) // 100]
    amplitudes = np.log(np.array([*tints.std(1), *texture]) + 1e-3) / 4
    return np.concatenate([percentiles, tints.mean(1), layout, amplitudes])


@dataclass(frozen=True)
class Familiarity:
    """A Gaussian over the training images' appearance. It holds nothing of any single image."""

    mean: Sequence[float]
    covariance: Sequence[Sequence[float]]
    limit: float = 1.0  # the Mahalanobis distance past which an image is unlike them

    @classmethod
    def fit(cls, appearances: np.ndarray, groups: np.ndarray) -> Self | None:
        """From `(images, features)`. None if the groups are too few to tell what is usual."""
        names, group = np.unique(groups, return_inverse=True)
        if len(names) < FEWEST_IMAGES:
            return None
        unseen = [
            cls(*_gaussian(appearances[group % PARTS != part])).novelty(appearances[group % PARTS == part])
            for part in range(PARTS)
        ]
        return cls(*_gaussian(appearances), MARGIN * float(np.quantile(np.concatenate(unseen), USUAL_SHARE)))

    def novelty(self, appearances: np.ndarray) -> np.ndarray:
        """The distance from the training images, as a share of the limit."""
        offsets = appearances - self.mean
        return np.sqrt((offsets @ self._precision * offsets).sum(-1)) / max(self.limit, 1e-6)

    @cached_property
    def _precision(self) -> np.ndarray:
        return np.linalg.inv(self.covariance)


def _gaussian(appearances: np.ndarray) -> tuple[list[float], list[list[float]]]:
    covariance = np.cov(appearances, rowvar=False)
    shrunk = (1 - SHRINKAGE) * covariance + np.diag(SHRINKAGE * covariance.diagonal() + LEAST_SPREAD**2)
    return appearances.mean(0).tolist(), shrunk.tolist()
