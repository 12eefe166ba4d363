"""Measures of the area that hard `(H, W)` boolean masks cover."""

import cv2
import numpy as np


def crop_together(prediction: np.ndarray, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Both masks within the smallest box that holds them, which changes no overlap, distance or count."""
    x, y, width, height = cv2.boundingRect((prediction | truth).view(np.uint8))
    box = np.s_[y : y + height, x : x + width]
    return prediction[box], truth[box]


def dice(prediction: np.ndarray, truth: np.ndarray) -> float:
    """2 |P ∩ T| / (|P| + |T|). The truth must not be empty."""
    overlap = np.count_nonzero(prediction & truth)
    return float(2 * overlap / (np.count_nonzero(prediction) + np.count_nonzero(truth)))


def count_pieces_and_holes(mask: np.ndarray) -> tuple[int, int]:
    """The 8-connected pieces, and the 4-connected parts of the background that they enclose."""
    if not mask.any():
        return 0, 0
    framed = cv2.copyMakeBorder(mask.view(np.uint8), 1, 1, 1, 1, cv2.BORDER_CONSTANT, value=(0,))
    pieces = cv2.connectedComponents(framed, connectivity=8)[0] - 1
    return pieces, pieces - _euler_number(framed)


def _euler_number(framed: np.ndarray) -> int:
    """Pieces less holes: vertices − edges + faces of the pixels, taken as closed squares."""
    across, down = framed[:, 1:] | framed[:, :-1], framed[1:] | framed[:-1]
    edges = np.count_nonzero(across) + np.count_nonzero(down)
    return int(np.count_nonzero(across[1:] | across[:-1]) - edges + np.count_nonzero(framed))
