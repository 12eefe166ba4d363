"""Which image to label next."""

from collections.abc import Iterator

import numpy as np
from scipy.spatial.distance import cdist

from ..data.formats.scan import Scan
from ..data.plan import picture_of
from ..prediction.trust.appearance import SIDE, appearance_of
from ..prediction.trust.expected_dice import FAINT


def appearance(scan: Scan) -> np.ndarray:
    return appearance_of(np.moveaxis(picture_of(scan, SIDE, None), -1, 0))


def varied_order(candidates: np.ndarray, labelled: np.ndarray) -> Iterator[int]:
    """The rows of `candidates`, each the one that brings the candidates nearest to a labelled image.

    This is greedy facility location. Unlike the farthest point, it prefers a typical image to an odd one.
    """
    spread = np.vstack([candidates, *labelled]).std(0) + 1e-6
    distances = cdist(candidates / spread, candidates / spread)
    nearest = np.full(len(candidates), distances.max())
    if len(labelled):
        nearest = cdist(candidates / spread, labelled / spread).min(1)
    left = list(range(len(candidates)))
    while left:
        yield (best := left.pop(int(np.minimum(distances[left], nearest).sum(1).argmin())))
        nearest = np.minimum(nearest, distances[best])


def uncertainty(probabilities: np.ndarray) -> float:
    """1 − the Dice that the masks would score if the probabilities `(S, H, W)` were calibrated.

    A structure of which the network sees no trace counts as certain.
    """
    noticed = np.where(probabilities > FAINT, probabilities, 0).reshape(len(probabilities), -1)
    marked = noticed > 0.5
    return float(1 - np.mean((2 * (noticed * marked).sum(1) + 1) / (marked.sum(1) + noticed.sum(1) + 1)))
