"""The parts of a structure that a label map cannot show, because another structure lies on top."""

import numpy as np
from scipy.ndimage import binary_fill_holes, binary_propagation

PLAUSIBLE = 0.1


def hidden_parts(drawn: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Boolean `(S, H, W)`, from a label map's masks and the opinion of a model that has learned overlaps.

    A structure may lie under another where it surrounds that one, where the model continues its visible
    part, and where the model sees both. A mask that the annotator has renamed is none of these.
    """
    plausible = probabilities > PLAUSIBLE
    confirmed = (drawn & plausible).any(0)
    hidden = drawn.any(0) & ~drawn
    for covered, own, likely in zip(hidden, drawn, plausible, strict=True):
        continued = binary_propagation(own, mask=covered & likely)
        covered &= binary_fill_holes(own) | continued | (likely & confirmed)
    return hidden
