"""How an image falls into 2D slices. A 2D image is its own only slice."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .scan import LOOP, Scan, orientation_towards, upright

PLANES = AXIAL, CORONAL, SAGITTAL = "axial", "coronal", "sagittal"
RADIOLOGICAL_AXES = ("PL", "IL", "IP")  # of each plane, as viewers show it
USUAL_AXES = "SPL"  # taken for those of a volume that states none
THICK = 1.3  # slices this many pixels apart make their plane the sharpest


@dataclass(frozen=True)
class Slicing:
    axis: int | None  # of a stack, along which the slices follow each other
    is_reversed: bool  # so that they follow in one direction, however the file is stored
    count: int
    thickness: float | None  # in pixels, if it is known
    # Of one slice:
    shape: tuple[int, int]
    spacing: tuple[float, float] | None
    axes: str | None

    @classmethod
    def of(
        cls,
        shape: Sequence[int],
        spacing: Sequence[float] | None,
        axes: str | None,
        plane: str,
        *,
        axis: int | None = None,
    ) -> Self:
        """Frames and thick slices are taken as they were acquired, and any other volume in `plane`."""
        if len(shape) == 2 or len(spacing or axes or USUAL_AXES) == 2:
            axis, count, size = (None, 1, shape) if len(shape) == 2 else (0, shape[0], shape[1:])
            own = (spacing[0], spacing[1]) if spacing else None
            return cls(axis, False, count, None, (size[0], size[1]), own, axes)
        if axis is None and spacing and max(spacing) >= THICK * sorted(spacing)[1]:
            axis = int(np.argmax(spacing))
        elif axis is None:
            axis = [plane_across(letter) for letter in axes or USUAL_AXES].index(plane)
        down, across = (other for other in range(3) if other != axis)
        return cls(
            axis,
            is_reversed=(axes or "RAS")[axis] in "LPI",
            count=shape[axis],
            thickness=spacing[axis] / min(spacing[down], spacing[across]) if spacing else None,
            shape=(shape[down], shape[across]),
            spacing=(spacing[down], spacing[across]) if spacing else None,
            axes=axes and axes[down] + axes[across],
        )

    def of_pixels(self, pixels: np.ndarray) -> np.ndarray:
        """A view of an image's pixels or of one mask, with the slices along the first axis."""
        if self.axis is None:
            return pixels[None]
        return np.moveaxis(pixels, self.axis, 0)[:: -1 if self.is_reversed else 1]

    def of_masks(self, masks: np.ndarray) -> np.ndarray:
        """A view `(slices, S, H, W)` of masks `(S, ...)`."""
        return np.moveaxis(self.of_pixels(np.moveaxis(masks, 0, -1)), -1, 1)

    def stored_index(self, index: int) -> int:
        """The file's own number, from 0, for a slice of `of_pixels`."""
        return self.count - 1 - index if self.is_reversed else index

    def shown_scan(self, scan: Scan, index: int) -> Scan:
        """As `shown`, and without a place in space."""
        padding = None if scan.padding is None else self.shown(scan.padding, index)
        pixels = self.shown(scan.pixels, index)
        return replace(scan, pixels=pixels, padding=padding, spacing=None, geometry=None, stack=None)

    def shown(self, whole: np.ndarray, index: int) -> np.ndarray:
        """One slice of pixels or of a mask, turned as viewers show it, with square pixels."""
        one = self.of_pixels(whole)[index]
        if self.axis is None:
            return one
        for axis, length in enumerate(self.spacing or ()):
            count = round(one.shape[axis] * length / min(self.spacing or ()))
            one = one.take((2 * np.arange(count) + 1) * one.shape[axis] // (2 * count), axis)
        return np.ascontiguousarray(upright(one, orientation_towards(self.axes, RADIOLOGICAL_AXES)))


@dataclass(frozen=True)
class Frames:
    """Slices of a stack that are taken one by one: a loop's, or the labelled ones of a volume."""

    axis: int
    indices: tuple[int, ...]
    is_loop: bool = False

    @classmethod
    def of_loop(cls, stack: str | None, shape: Sequence[int]) -> Self | None:
        return cls(0, tuple(range(shape[0])), is_loop=True) if stack == LOOP else None

    def of(self, mask: np.ndarray) -> np.ndarray:
        """`(slices, H, W)`."""
        return np.moveaxis(mask, self.axis, 0)[list(self.indices)]

    def spacing(self, spacing: Sequence[float] | None) -> tuple[float, ...] | None:
        """Within these slices, from the stack's."""
        if not spacing:
            return None
        return tuple(spacing if len(spacing) == 2 else np.delete(spacing, self.axis).tolist())


def plane_across(letter: str) -> str:
    """The plane that an axis with this direction crosses."""
    return PLANES["SIAPRL".index(letter) // 2]


def tall(stack: np.ndarray) -> np.ndarray:
    """A stack's slices one below the other, for 2D work that does not mind the seams."""
    return stack.reshape(-1, *stack.shape[2:])


def telling_slices(mask: np.ndarray, count: int = 3) -> list[int]:
    """Slices of a mask `(slices, H, W)` at even steps through its pixels. None for an empty mask."""
    reached = np.cumsum([np.count_nonzero(each) for each in mask])
    shares = (np.arange(count) + 0.5) / count
    return sorted(set(np.searchsorted(reached, shares * reached[-1]).tolist())) if reached[-1] else []


def typical_slice(mask: np.ndarray) -> int:
    """The one through the middle of a mask `(slices, H, W)`, or else of the stack."""
    return next(iter(telling_slices(mask, 1)), len(mask) // 2)
