"""A decoded 2D image, with what is needed to write a result back onto its file's grid."""

from dataclasses import dataclass, field
from math import prod

import numpy as np

MAX_PIXELS = 120_000_000
# EXIF orientation: whether to transpose the stored pixels, then the steps along rows and along columns.
ORIENTATIONS = {
    1: (False, 1, 1),
    2: (False, 1, -1),
    3: (False, -1, -1),
    4: (False, -1, 1),
    5: (True, 1, 1),
    6: (True, 1, -1),
    7: (True, -1, -1),
    8: (True, -1, 1),
}
LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])


@dataclass(frozen=True)
class Geometry:
    """A slice as NIfTI holds it: the array's shape, fastest axis first, and its voxel-to-RAS matrix in mm."""

    shape: tuple[int, ...]
    affine: np.ndarray
    placed: bool = True  # False when the file does not say where the slice lies

    @property
    def steps(self) -> np.ndarray:
        """The vectors from one row to the next and from one column to the next, (2, 3)."""
        return self.affine[:3, [axis for axis, length in enumerate(self.shape) if length > 1]].T[::-1]

    @property
    def spacing(self) -> tuple[float, float]:
        rows, columns = np.linalg.norm(self.steps, axis=1)
        return round(float(rows), 7), round(float(columns), 7)

    def corners(self) -> np.ndarray:
        """The positions of the corner pixels, (2, 2, 3), indexed as the pixels are."""
        down, across = self.steps * [[length - 1] for length in self.shape[::-1] if length > 1]
        return self.affine[:3, 3] + np.array([[0 * down, across], [down, down + across]])


@dataclass(frozen=True)
class Scan:
    """Upright pixels, (H, W) or (H, W, 3), in which high is bright, and what the header says of them."""

    pixels: np.ndarray
    spacing: tuple[float, float] | None = None  # mm between rows, mm between columns
    geometry: Geometry | None = None  # for DICOM, NIfTI, NRRD and MetaImage
    orientation: int = 1  # the EXIF orientation that has been applied
    patient: str | None = field(default=None, repr=False)  # a hash of DICOM's patient ID
    is_ct: bool = False
    lossy: bool = False
    alpha: np.ndarray | None = None
    indices: np.ndarray | None = None  # into the palette, if the file has one

    def as_stored(self, mask: np.ndarray) -> np.ndarray:
        """Turn an upright (H, W) mask onto the file's own grid, for a viewer that ignores EXIF."""
        transposed, rows, columns = ORIENTATIONS[self.orientation]
        return mask[::rows, ::columns].T if transposed else mask[::rows, ::columns]


def upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    transposed, rows, columns = ORIENTATIONS[orientation]
    return (pixels.swapaxes(0, 1) if transposed else pixels)[::rows, ::columns]


def require_one_slice(shape: tuple[int, ...]) -> None:
    """Refuse, from its header, a file that is not one 2D image of a bearable size."""
    size = " × ".join(map(str, shape))
    axes = sum(length > 1 for length in shape)
    if axes > 2:
        raise ValueError(f"it is a volume or a cine loop ({size}); save each slice or frame as a file")
    if axes < 2:
        raise ValueError(f"it is not a 2D image ({size})")
    if prod(shape) > MAX_PIXELS:
        raise ValueError(f"it is past the limit of {MAX_PIXELS // 10**6} megapixels ({size}); scale it down")
