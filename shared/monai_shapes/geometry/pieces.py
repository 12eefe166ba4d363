"""The connected components of a mask `(H, W)`. Pixels that touch at a corner are one, and so seal a hole."""

import cv2
import numpy as np

# Fewer pixels than this have the shape of the grid rather than their own.
LEAST_PIXELS = 16
# Resampling leaves specks and pinholes. Up to this share of the shape, they are overlooked.
STRAY_SHARE = 0.05


def clean_mask(mask: np.ndarray, *, largest_piece: bool = False, fill_holes: bool = False) -> np.ndarray:
    """The boolean mask with only its largest component kept, and then its holes filled, as asked."""
    mask = np.ascontiguousarray(mask, dtype=bool)
    if largest_piece and mask.any():
        _, pieces, statistics, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8), connectivity=8)
        mask = pieces == 1 + statistics[1:, cv2.CC_STAT_AREA].argmax()
    if fill_holes:
        framed = cv2.copyMakeBorder(mask.view(np.uint8), 1, 1, 1, 1, cv2.BORDER_CONSTANT, value=(0,))
        cv2.floodFill(framed, None, (0, 0), (2,), flags=4)
        mask = framed[1:-1, 1:-1] != 2
    return mask


def solid_piece(mask: np.ndarray) -> np.ndarray:
    """The largest component of a soft or hard mask, with its holes filled."""
    return clean_mask(mask > 0.5, largest_piece=True, fill_holes=True)


def holds_a_shape(mask: np.ndarray) -> bool:
    """Whether some component has 16 pixels or more."""
    return bool(np.count_nonzero(solid_piece(mask)) >= LEAST_PIXELS)


def is_one_shape(mask: np.ndarray) -> bool:
    """Whether the mask is one component of 16 pixels or more without holes, but for 5% of that."""
    piece = solid_piece(mask)
    area, strays = np.count_nonzero(piece), np.count_nonzero(piece != (mask > 0.5))
    return bool(area >= LEAST_PIXELS and strays <= STRAY_SHARE * area)
