"""A decoded 2D image, with what is needed to write a result back onto its file's grid."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from math import prod
from typing import Any

import numpy as np

from ...errors import InputError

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
OPPOSITE = dict(zip("RASLPI", "LPIRAS", strict=True))


@dataclass(frozen=True)
class Geometry:
    """A slice as NIfTI holds it: the array's shape, fastest axis first, and its voxel-to-RAS matrix in mm."""

    shape: tuple[int, ...]
    affine: np.ndarray
    placed: bool = True  # False when the file does not say where the slice lies
    oriented: bool = True  # False when it does not even say which way the slice faces

    def __post_init__(self) -> None:
        if not np.isfinite(self.affine).all() or np.linalg.matrix_rank(self.affine[:3, :3]) < 3:
            raise ValueError("the spacing or the orientation in its header is damaged")

    @property
    def axes(self) -> str | None:
        """Towards which side of the patient rows and columns count, such as "PL" for an axial DICOM."""
        nearest = np.abs(self.steps).argmax(axis=1)
        if not self.oriented or nearest[0] == nearest[1]:
            return None
        return "".join(
            ("RAS" if step[i] > 0 else "LPI")[i] for step, i in zip(self.steps, nearest, strict=True)
        )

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
    """Upright pixels, (H, W) or (H, W, C), in which high is bright, and what the header says of them."""

    pixels: np.ndarray
    spacing: tuple[float, float] | None = None  # mm between rows, mm between columns
    geometry: Geometry | None = None  # for DICOM, NIfTI, NRRD and MetaImage
    orientation: int = 1  # the EXIF orientation that has been applied
    patient: str | None = field(default=None, repr=False)  # a hash of DICOM's patient ID
    study: str | None = field(default=None, repr=False)  # a hash of DICOM's study UID
    is_ct: bool = False
    padding: np.ndarray | None = None  # True where DICOM says that a pixel is not part of the image
    inverted_from: float | None = None  # for MONOCHROME1: a pixel is this less the file's own value
    source: str = "The array"  # for messages
    lossy: bool = False
    alpha: np.ndarray | None = None
    indices: np.ndarray | None = None  # into the palette, if the file has one

    @property
    def shape(self) -> tuple[int, int]:
        return self.pixels.shape[0], self.pixels.shape[1]

    @property
    def axes(self) -> str | None:
        return self.geometry.axes if self.geometry else None

    @property
    def samples(self) -> int:
        """The number of channels, without alpha."""
        return 1 if self.pixels.ndim == 2 else self.pixels.shape[2]

    @property
    def kind(self) -> str:
        """The sort of numbers in it. A window that suits one sort makes nonsense of another."""
        if self.is_ct or self.pixels.dtype.kind != "u":
            return "signed"
        return "8-bit" if self.pixels.dtype == np.uint8 else "unsigned"

    def with_spacing(self, spacing: Any) -> "Scan":
        """`spacing` is a user's: one number of mm, or those between rows and between columns."""
        try:
            rows, columns = np.broadcast_to(np.array(spacing, float), 2).tolist()
        except (TypeError, ValueError):
            rows = columns = 0
        if not (0 < rows < np.inf and 0 < columns < np.inf):
            raise InputError(f"`spacing` must be one or two positive numbers of mm, not {spacing!r}.")
        return replace(self, spacing=(rows, columns))

    def planes(self, channels: int) -> np.ndarray:
        """The pixels for a network with this many channels. Grey and RGB stand in for each other."""
        if self.samples == channels or {self.samples, channels} == {1, 3}:
            return self.pixels
        if self.alpha is not None and (self.samples, channels) in ((1, 2), (1, 4), (3, 4)):
            return np.dstack([*[self.pixels] * ((channels - 1) // self.samples), self.alpha])
        raise InputError(f"{self.source}: it has {self.samples} channel(s), and the model takes {channels}")


def upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    transposed, rows, columns = ORIENTATIONS[orientation]
    return (pixels.swapaxes(0, 1) if transposed else pixels)[::rows, ::columns]


def as_stored(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """The inverse of `upright`."""
    transposed, rows, columns = ORIENTATIONS[orientation]
    return pixels[::rows, ::columns].swapaxes(0, 1) if transposed else pixels[::rows, ::columns]


def orientation_towards(axes: str | None, targets: Collection[str]) -> int:
    """The orientation that gives pixels along `axes` whichever of the `targets` lies in their plane, or 1."""
    for orientation, (transposed, *steps) in ORIENTATIONS.items() if axes else ():
        letters = zip(str(axes)[:: -1 if transposed else 1], steps, strict=True)
        if "".join(letter if step > 0 else OPPOSITE[letter] for letter, step in letters) in targets:
            return orientation
    return 1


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
