"""Which image to label next."""

from collections.abc import Iterator

import numpy as np
from scipy.spatial.distance import cdist

from ..data.formats.scan import Scan
from ..data.plan import picture_of
from ..prediction.predictor import Predictor
from ..prediction.trust.appearance import SIDE, appearance_of
from ..prediction.trust.expected_dice import FAINT
from .images import StudyImage

SLICES_JUDGED = 12


def appearance(scan: Scan) -> np.ndarray:
    """A stack's is that of its middle slice."""
    image = StudyImage(scan)
    return appearance_of(np.moveaxis(picture_of(image.slice(image.shape[0] // 2), SIDE, None), -1, 0))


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


def uncertainty(predictor: Predictor, scan: Scan) -> float:
    """1 − the Dice that the masks would score if the probabilities were calibrated.

    A stack is judged by some of its slices. A structure of which the network sees no trace counts as certain.
    """
    views = [view := predictor.view(scan)]
    if scan.stack:
        step = -(-view.shape[1] // SLICES_JUDGED)
        views = [predictor.plan.with_neighbours(view, i) for i in range(step // 2, view.shape[1], step)]
    probabilities = np.stack([votes.probabilities for votes in predictor.votes(views)], 1)
    noticed = np.where(probabilities > FAINT, probabilities, 0).reshape(len(probabilities), -1)
    marked = noticed > 0.5
    return float(1 - np.mean((2 * (noticed * marked).sum(1) + 1) / (marked.sum(1) + noticed.sum(1) + 1)))
