"""How a mask lies on its image, when their files are stored in different orientations."""

import numpy as np

from ...errors import InputError
from ..formats.scan import ORIENTATIONS, upright
from ..inspection import FileFacts

TOLERANCE = 0.75  # pixels


def mask_orientation(image: FileFacts, mask: FileFacts, *, drawn_as_stored: bool = False) -> int:
    """The EXIF orientation that lays the mask on the upright image. Raises InputError with the cause alone.

    `drawn_as_stored` says that the mask comes from a viewer that ignores EXIF, such as 3D Slicer.
    """
    if image.corners and mask.corners:
        fitting = [_orientation_in_space(np.array(image.corners), np.array(mask.corners), image.shape)]
    elif image.orientation != 1 and mask.orientation == 1:
        fitting = [image.orientation, 1]
    else:
        fitting = [1]
    fitting = [o for o in fitting if (mask.shape[::-1] if ORIENTATIONS[o][0] else mask.shape) == image.shape]
    if not fitting:
        raise InputError(f"it is {_size(mask)}, but its image is {_size(image)}")
    if len(fitting) > 1 and not drawn_as_stored:
        raise InputError(
            "its image is EXIF-rotated, and the mask fits it both as stored and upright. Save the image "
            "without the rotation tag, turned as it was when the mask was drawn"
        )
    return fitting[0]


def _orientation_in_space(image: np.ndarray, mask: np.ndarray, shape: list[int]) -> int:
    sides = np.array([image[1, 0] - image[0, 0], image[0, 1] - image[0, 0]])
    pixel = (np.linalg.norm(sides, axis=1) / (np.array(shape) - 1)).max()
    for orientation in ORIENTATIONS:
        if np.linalg.norm(upright(mask, orientation) - image, axis=2).max() < TOLERANCE * pixel:
            return orientation
    # Many tools drop the origin or the spacing, which is harmless while the axes agree.
    mask_sides = np.array([mask[1, 0] - mask[0, 0], mask[0, 1] - mask[0, 0]])
    lengths = np.linalg.norm(sides, axis=1) * np.linalg.norm(mask_sides, axis=1)
    if ((sides * mask_sides).sum(axis=1) > 0.9 * lengths).all():
        return 1
    raise InputError(
        "its header puts it elsewhere than its image, with other axes; copy the image's geometry"
    )


def _size(facts: FileFacts) -> str:
    return f"{facts.shape[1]} × {facts.shape[0]}"
