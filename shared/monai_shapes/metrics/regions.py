"""Measures of the region that hard boolean masks cover, in 2D or 3D."""

import cv2
import numpy as np

from ..geometry.pieces import bounding_box, count_cavities, numbered_pieces


def crop_together(prediction: np.ndarray, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Both masks within the smallest box that holds them, which changes no overlap, distance or count."""
    box = bounding_box(prediction | truth)
    return prediction[box], truth[box]


def dice(prediction: np.ndarray, truth: np.ndarray) -> float:
    """2 |P ∩ T| / (|P| + |T|). The truth must not be empty."""
    overlap = np.count_nonzero(prediction & truth)
    return float(2 * overlap / (np.count_nonzero(prediction) + np.count_nonzero(truth)))


def count_pieces_and_holes(mask: np.ndarray, *, by_frame: bool = False) -> tuple[int, int]:
    """The connected components, and the parts of the background that they enclose.

    Pixels of a component may touch at a corner; those of a hole share a side. `by_frame` takes the frames
    along the first axis one by one, and gives the highest counts.
    """
    if not (mask := mask[bounding_box(mask)]).size:
        return 0, 0
    if by_frame:
        pieces, holes = zip(*map(count_pieces_and_holes, mask), strict=True)
        return max(pieces), max(holes)
    if mask.ndim == 3:
        return numbered_pieces(mask)[1], count_cavities(mask)
    framed = cv2.copyMakeBorder(mask.view(np.uint8), 1, 1, 1, 1, cv2.BORDER_CONSTANT, value=(0,))
    count = cv2.connectedComponents(framed, connectivity=8)[0] - 1
    return count, count - _euler_number(framed)


def _euler_number(framed: np.ndarray) -> int:
    """Pieces less holes: vertices − edges + faces of the pixels, taken as closed squares."""
    across, down = framed[:, 1:] | framed[:, :-1], framed[1:] | framed[:-1]
    edges = np.count_nonzero(across) + np.count_nonzero(down)
    return int(np.count_nonzero(across[1:] | across[:-1]) - edges + np.count_nonzero(framed))
