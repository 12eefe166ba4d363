"""The overlap of thin structures, by their centrelines."""

import numpy as np
from skimage.morphology import skeletonize


def cl_dice(prediction: np.ndarray, truth: np.ndarray) -> float:
    """The harmonic mean of the shares of each mask's skeleton that lie in the other (Shit et al., 2021)."""
    skeletons = skeletonize(prediction), skeletonize(truth)
    precision, sensitivity = (
        np.count_nonzero(skeleton & other) / max(np.count_nonzero(skeleton), 1)
        for skeleton, other in zip(skeletons, (truth, prediction), strict=True)
    )
    return float(2 * precision * sensitivity / (precision + sensitivity or 1))
