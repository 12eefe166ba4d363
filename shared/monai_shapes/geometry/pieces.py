"""Whether a soft or hard mask `(H, W)` holds a shape that a signature can describe."""

import cv2
import numpy as np

from .contours import LEVEL

# Fewer pixels than this have the shape of the grid rather than their own.
LEAST_PIXELS = 16
# Resampling leaves specks and pinholes. Up to this share of the shape, they are overlooked.
STRAY_SHARE = 0.05


def holds_a_shape(mask: np.ndarray) -> bool:
    """Whether some piece has 16 pixels or more."""
    return cv2.countNonZero(largest_piece(mask > LEVEL)) >= LEAST_PIXELS


def is_one_shape(mask: np.ndarray) -> bool:
    """Whether the mask is one piece of 16 pixels or more without holes, but for 5% of that piece."""
    inside = mask > LEVEL
    piece = largest_piece(inside)
    area, strays = cv2.countNonZero(piece), int(np.count_nonzero(piece != inside))
    return area >= LEAST_PIXELS and strays <= STRAY_SHARE * area


def largest_piece(inside: np.ndarray) -> np.ndarray:
    """The largest piece, with its holes filled."""
    piece = np.zeros(inside.shape, np.uint8)
    pixels = np.ascontiguousarray(inside).view(np.uint8)
    outlines, _ = cv2.findContours(pixels, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    if outlines:
        cv2.drawContours(piece, [max(outlines, key=cv2.contourArea)], 0, (1,), cv2.FILLED)
    return piece
