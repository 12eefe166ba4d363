"""The connected components of a 2D or 3D mask. Pixels that touch at a corner are one, and so seal a hole."""

import cv2
import numpy as np
import scipy

# Fewer pixels than this have the shape of the grid rather than their own.
LEAST_PIXELS = 16
# Resampling leaves specks and pinholes. Up to this share of the shape, they are overlooked.
STRAY_SHARE = 0.05


def clean_mask(
    mask: np.ndarray, *, largest_piece: bool = False, fill_holes: bool = False, by_frame: bool = False
) -> np.ndarray:
    """The boolean mask with only its largest component kept, and then its holes filled, as asked."""
    mask = np.ascontiguousarray(mask, dtype=bool)
    if by_frame:
        return np.stack([clean_mask(f, largest_piece=largest_piece, fill_holes=fill_holes) for f in mask])
    if mask.ndim == 3:
        return _clean_volume(mask, largest_piece, fill_holes)
    if largest_piece and mask.any():
        _, pieces, statistics, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8), connectivity=8)
        mask = pieces == 1 + statistics[1:, cv2.CC_STAT_AREA].argmax()
    if fill_holes:
        framed = cv2.copyMakeBorder(mask.view(np.uint8), 1, 1, 1, 1, cv2.BORDER_CONSTANT, value=(0,))
        cv2.floodFill(framed, None, (0, 0), (2,), flags=4)
        mask = framed[1:-1, 1:-1] != 2
    return mask


def bounding_box(mask: np.ndarray) -> tuple[slice, ...]:
    """The smallest box that holds a boolean mask. That of an empty mask is empty."""
    if mask.ndim == 2:
        x, y, width, height = cv2.boundingRect(np.ascontiguousarray(mask).view(np.uint8))
        return np.s_[y : y + height, x : x + width]
    drawn = np.flatnonzero(mask.any(axis=(1, 2))).tolist()
    slices = slice(drawn[0], drawn[-1] + 1) if drawn else slice(0, 0)
    return slices, *bounding_box(mask[slices].max(axis=0, initial=False))


def numbered_pieces(volume: np.ndarray) -> tuple[np.ndarray, int]:
    """A number from 1 for each 26-connected component, and their count."""
    return scipy.ndimage.label(volume, np.ones((3, 3, 3)))


def count_cavities(volume: np.ndarray) -> int:
    """The 6-connected parts of the background that are enclosed."""
    return _numbered_cavities(volume)[2]


def _numbered_cavities(volume: np.ndarray) -> tuple[tuple[slice, ...], np.ndarray, int]:
    """A box that holds them all, a number from 2 for each within it, and their count.

    A cavity is a hole in every slice through it, and those are far quicker to find.
    """
    holes = np.stack([clean_mask(each, fill_holes=True) > each for each in volume])
    box = tuple(slice(max(side.start - 1, 0), side.stop + 1) for side in bounding_box(holes))
    numbers, count = scipy.ndimage.label(np.pad(~volume[box], 1, constant_values=True))
    return box, numbers[1:-1, 1:-1, 1:-1], count - 1


def _clean_volume(mask: np.ndarray, largest_piece: bool, fill_holes: bool) -> np.ndarray:
    if not (largest_piece or fill_holes) or not mask.any():
        return mask
    cleaned = mask.copy()
    inside = cleaned[bounding_box(mask)]
    if largest_piece:
        numbers = numbered_pieces(inside)[0]
        inside &= numbers == np.bincount(numbers[inside]).argmax()
    if fill_holes:
        box, numbers, _ = _numbered_cavities(inside)
        inside[box] |= numbers > 1
    return cleaned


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
