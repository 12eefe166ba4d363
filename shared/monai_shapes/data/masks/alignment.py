"""How a mask lies on its image, when their files are stored in different orientations."""

from itertools import permutations, product

import numpy as np

from ...errors import InputError
from ..formats.scan import ORIENTATIONS, upright
from ..inspection import FileFacts

TOLERANCE = 0.75  # pixels
# A volume's orientations, from 1: the order of its axes, then the step along each.
TURNS = dict(enumerate(product(permutations(range(3)), product((1, -1), repeat=3)), 1))


def turned(values: np.ndarray, orientation: int, *, dimensions: int) -> np.ndarray:
    """Values whose first axes are those of a 2D or a 3D mask, in that orientation."""
    if dimensions == 2:
        return upright(values, orientation)
    order, steps = TURNS[orientation]
    return values.transpose(*order, *range(3, values.ndim))[tuple(slice(None, None, s) for s in steps)]


def mask_orientation(image: FileFacts, mask: FileFacts, *, drawn_as_stored: bool = False) -> int:
    """The orientation that lays the mask on the upright image. Raises InputError with the cause alone.

    `drawn_as_stored` says that the mask comes from a viewer that ignores EXIF, such as 3D Slicer.
    """
    if len(image.shape) != len(mask.shape):
        fitting = []
    elif image.corners and mask.corners:
        fitting = [_orientation_in_space(np.array(image.corners), np.array(mask.corners), image.shape)]
    elif image.orientation != 1 and mask.orientation == 1:
        fitting = [image.orientation, 1]
    else:
        fitting = [1]
    blank = np.broadcast_to(0, mask.shape)
    fitting = [o for o in fitting if list(turned(blank, o, dimensions=blank.ndim).shape) == image.shape]
    if not fitting:
        raise InputError(f"it is {_size(mask)}, but its image is {_size(image)}")
    if len(fitting) > 1 and not drawn_as_stored:
        raise InputError(
            "its image is EXIF-rotated, and the mask fits it both as stored and upright. Save the image "
            "without the rotation tag, turned as it was when the mask was drawn"
        )
    return fitting[0]


def _orientation_in_space(image: np.ndarray, mask: np.ndarray, shape: list[int]) -> int:
    sides = sides_of(image)
    pixel = np.sort(np.linalg.norm(sides, axis=1) / (np.array(shape) - 1))[1]
    for orientation in ORIENTATIONS if len(shape) == 2 else TURNS:
        offsets = turned(mask, orientation, dimensions=len(shape)) - image
        if np.linalg.norm(offsets, axis=-1).max() < TOLERANCE * pixel:
            return orientation
    # Many tools drop the origin or the spacing, which is harmless while the axes agree.
    mask_sides = sides_of(mask)
    lengths = np.linalg.norm(sides, axis=1) * np.linalg.norm(mask_sides, axis=1)
    if ((sides * mask_sides).sum(axis=1) > 0.9 * lengths).all():
        return 1
    raise InputError(
        "its header puts it elsewhere than its image, with other axes; copy the image's geometry"
    )


def sides_of(corners: np.ndarray) -> np.ndarray:
    """The vectors from the first pixel to the last one along each axis."""
    return corners[tuple(np.eye(corners.ndim - 1, dtype=int))] - corners.reshape(-1, 3)[0]


def grid_to_space(image: FileFacts) -> np.ndarray:
    """The matrix from a volume's slice, row and column to RAS in mm. Raises ValueError with the cause."""
    if not image.corners:
        raise ValueError("the image's file does not say where it lies in space")
    matrix, corners = np.eye(4), np.array(image.corners)
    matrix[:3] = np.column_stack([sides_of(corners).T / (np.array(image.shape) - 1), corners[0, 0, 0]])
    return matrix


def _size(facts: FileFacts) -> str:
    return " × ".join(map(str, facts.shape[::-1]))
