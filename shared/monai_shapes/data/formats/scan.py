"""A decoded image, volume or loop, with what is needed to write a result back onto its file's grid."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from itertools import permutations
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import InputError

MAX_PIXELS, MAX_VOXELS = 120_000_000, 600_000_000
VOLUME, LOOP = "volume", "loop"  # a stack of slices in space, and one of frames in time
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
MILLIMETRES_PER = {"m": 1000.0, "meter": 1000.0, "cm": 10.0, "mm": 1.0, "nm": 1e-6} | dict.fromkeys(
    ("um", "µm", "μm", "micron", "microns", "micrometer"), 0.001
)
OPPOSITE = dict(zip("RASLPI", "LPIRAS", strict=True))


@dataclass(frozen=True)
class Geometry:
    """A grid as NIfTI holds it: the array's shape, fastest axis first, and its voxel-to-RAS matrix in mm."""

    shape: tuple[int, ...]
    affine: np.ndarray
    placed: bool = True  # False when the file does not say where the slice lies
    oriented: bool = True  # False when it does not even say which way the slice faces

    def __post_init__(self) -> None:
        if not np.isfinite(self.affine).all() or np.linalg.matrix_rank(self.affine[:3, :3]) < 3:
            raise ValueError("the spacing or the orientation in its header is damaged")

    @property
    def axes(self) -> str | None:
        """Towards which side of the patient each axis counts, such as "PL" for an axial DICOM slice."""
        nearness = np.abs(self.steps) / np.linalg.norm(self.steps, axis=1, keepdims=True)
        nearest = nearness.argmax(axis=1).tolist()
        if len(nearest) == 3:
            nearest = max(permutations(range(3)), key=lambda order: nearness[range(3), order].sum())
        if not self.oriented or nearest[0] == nearest[1]:
            return None
        return "".join(
            ("RAS" if step[i] > 0 else "LPI")[i] for step, i in zip(self.steps, nearest, strict=True)
        )

    @property
    def steps(self) -> np.ndarray:
        """The vectors from one slice, if there are several, one row and one column to the next."""
        return self.affine[:3, [axis for axis, length in enumerate(self.shape[:3]) if length > 1]].T[::-1]

    @property
    def spacing(self) -> tuple[float, ...]:
        """Slices are as far apart as their planes, however a tilted gantry shears them."""
        lengths = np.linalg.norm(steps := self.steps, axis=1)
        if len(steps) == 3:
            lengths[0] = abs(np.linalg.det(steps)) / np.linalg.norm(np.cross(steps[1], steps[2]))
        return tuple(round(float(length), 7) for length in lengths)

    def corners(self) -> np.ndarray:
        """The positions of the corner pixels, (2, 2, 3) or (2, 2, 2, 3), indexed as the pixels are."""
        sides = self.steps * [[length - 1] for length in self.shape[2::-1] if length > 1]
        return self.affine[:3, 3] + np.moveaxis(np.indices([2] * len(sides)), 0, -1) @ sides


@dataclass(frozen=True)
class Scan:
    """Upright pixels, in which high is bright, and what the header says of them.

    They are (H, W), or (Z, H, W) for a `stack`. Several channels lie along one more axis, the last.
    """

    pixels: np.ndarray
    spacing: tuple[float, ...] | None = None  # mm between a volume's slices, between rows and between columns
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
    stack: str | None = None  # VOLUME or LOOP
    frames: tuple[tuple[Path, int], ...] = field(default=(), repr=False)  # DICOM: each slice's file and frame

    @property
    def shape(self) -> tuple[int, ...]:
        return self.pixels.shape[: 3 if self.stack else 2]

    @property
    def axes(self) -> str | None:
        axes = self.geometry.axes if self.geometry else None
        return axes[-2:] if axes and self.stack == LOOP else axes

    @property
    def dimensions(self) -> tuple[tuple[int, ...], tuple[float, ...] | None, str | None]:
        """The shape, the spacing and the axes, by which a plan slices and scales it."""
        return self.shape, self.spacing, self.axes

    @property
    def samples(self) -> int:
        """The number of channels, without alpha."""
        return prod(self.pixels.shape[len(self.shape) :])

    @property
    def kind(self) -> str:
        """The sort of numbers in it. A window that suits one sort makes nonsense of another."""
        if self.is_ct or self.pixels.dtype.kind != "u":
            return "signed"
        return "8-bit" if self.pixels.dtype == np.uint8 else "unsigned"

    @property
    def has_contrasts(self) -> bool:
        """Whether its channels are separate measurements, such as MRI sequences. Colours are bytes."""
        return self.stack == VOLUME and self.samples > 1 and self.kind != "8-bit"

    def with_spacing(self, spacing: Any) -> "Scan":
        """`spacing` is a user's: the mm along each axis but that of time. One number serves a 2D image."""
        try:
            lengths = np.array(spacing, float)
            lengths = lengths.reshape(3) if self.stack == VOLUME else np.broadcast_to(lengths, 2)
        except (TypeError, ValueError):
            lengths = np.zeros(1)
        if not (np.isfinite(lengths) & (lengths > 0)).all():
            numbers = "three" if self.stack == VOLUME else "one or two"
            raise InputError(
                f"{self.source}: `spacing` must be {numbers} positive numbers of mm, not {spacing!r}."
            )
        return replace(self, spacing=tuple(lengths.tolist()))

    def planes(self, channels: int, *, exactly: bool = False) -> np.ndarray:
        """The pixels for a network with this many channels. Grey and RGB stand in for each other."""
        if self.samples == channels or ({self.samples, channels} == {1, 3} and not exactly):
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


def require_bearable(shape: tuple[int, ...]) -> None:
    """Refuse, from its header, a file that is no image or is too large. The fastest axis comes first."""
    size, lengths = " × ".join(map(str, shape)), [length for length in shape if length > 1]
    if len(lengths) < 2:
        raise ValueError(f"it is not a 2D image ({size})")
    if prod(lengths[:2]) > MAX_PIXELS:
        raise ValueError(f"it is past the limit of {MAX_PIXELS // 10**6} megapixels ({size}); scale it down")
    if prod(lengths) > MAX_VOXELS:
        raise ValueError(f"it is past the limit of {MAX_VOXELS // 10**6} million voxels ({size}); crop it")
