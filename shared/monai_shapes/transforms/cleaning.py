"""Post-processing of a hard mask. Pixels that touch at a corner belong to one piece, and so seal a hole."""

import cv2
import numpy as np


def clean_mask(mask: np.ndarray, *, largest_piece: bool = False, fill_holes: bool = False) -> np.ndarray:
    """The `(H, W)` boolean mask with only its largest piece kept, and then its holes filled, as asked."""
    mask = np.asarray(mask, dtype=bool)
    if largest_piece and mask.any():
        _, pieces, statistics, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8), connectivity=8)
        mask = pieces == 1 + statistics[1:, cv2.CC_STAT_AREA].argmax()
    if fill_holes:
        framed = cv2.copyMakeBorder(mask.view(np.uint8), 1, 1, 1, 1, cv2.BORDER_CONSTANT, value=(0,))
        cv2.floodFill(framed, None, (0, 0), (2,), flags=4)
        mask = framed[1:-1, 1:-1] != 2
    return mask
