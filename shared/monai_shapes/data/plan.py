"""How an image becomes the network's input, and how probabilities come back. It travels in the bundle."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from ..errors import InputError
from ..geometry.pieces import clean_mask
from .formats.grids import resize, sample, scale_intensity
from .formats.scan import ORIENTATIONS, Scan, as_stored, orientation_towards, upright

Shape = tuple[int, int]
HEADROOM = 0.5
KINDS = {
    "8-bit": "8-bit values",
    "unsigned": "unsigned 16-bit values",
    "signed": "signed values, such as Hounsfield units",
}


@dataclass(frozen=True, kw_only=True)
class Plan:
    """The defaults of all but the first two fields give the plainest view: the whole image, stretched."""

    grid: Sequence[int]  # the network's input: height and width
    channels: int
    channel_files: int = 1
    scale: float | None = None  # for tiles: their pixels for each of the image's
    pixel_mm: float | None = None  # for tiles: the size of their pixels, in images whose spacing is known
    tiles_per_case: int = 1  # in an epoch of training
    window: Sequence[float] | None = None
    kinds: Sequence[str] = ()  # of the numbers that the window suits; empty for any
    axes: Sequence[str] = ()  # the anatomical orientation that images are given, one for each plane
    dicom_rules: bool = False  # padding is not image, and MONOCHROME1 is inverted after the window
    exclusive: bool = False  # no pixel belongs to two structures
    fine: bool = False  # the structures are thin or tiny
    round_trip: float | None = None  # the mean Dice of a true mask with itself, after the way in and out
    reasons: Sequence[str] = ()

    @property
    def image_size(self) -> int:
        return max(self.grid)

    def view(self, scan: Scan) -> np.ndarray:
        """uint8 `(channels, H, W)`: the whole grid, or what is cut into tiles."""
        if self.window and self.kinds and scan.kind not in self.kinds:
            expected = " or ".join(KINDS[kind] for kind in self.kinds)
            raise InputError(
                f"{scan.source}: it holds {KINDS[scan.kind]}; the model's window needs {expected}"
            )
        pixels, window = scan.planes(self.channels), self.window
        if self.dicom_rules and scan.padding is not None and pixels.ndim == 2:
            pixels = np.where(scan.padding, pixels[~scan.padding].min(), pixels)
        if self.dicom_rules and window and scan.inverted_from is not None:
            window = [scan.inverted_from - end for end in reversed(window)]
        turned = np.ascontiguousarray(upright(pixels, self._orientation(scan.axes)))
        pixels = resize(turned, self.view_shape(scan.shape, scan.spacing, scan.axes))
        headroom = HEADROOM if self.fine else 0
        if self.channels in (1, 3) and self.channel_files == 1:
            return scale_intensity(pixels, channels=self.channels, window=window, headroom=headroom)
        # These are separate measurements, and a window is the first one's.
        return np.concatenate(
            [
                scale_intensity(plane, channels=1, window=None if index else window, headroom=headroom)
                for index, plane in enumerate(cv2.split(pixels))
            ]
        )

    def view_shape(self, shape: Shape, spacing: Sequence[float] | None, axes: str | None) -> Shape:
        if self.scale is None:
            return self.grid[0], self.grid[1]
        scales = np.divide(spacing, self.pixel_mm) if spacing and self.pixel_mm else self.scale
        height, width = (max(1, round(side)) for side in np.multiply(shape, scales))
        return (width, height) if self.transposes(axes) else (height, width)

    def view_of_masks(
        self, masks: np.ndarray, spacing: Sequence[float] | None, axes: str | None
    ) -> np.ndarray:
        """`(S, H, W)` of any type, on the pixels of `view`."""
        turned = np.moveaxis(upright(np.moveaxis(masks, 0, -1), self._orientation(axes)), -1, 0)
        return sample(turned, self.view_shape((masks.shape[1], masks.shape[2]), spacing, axes))

    def native(self, values: np.ndarray, shape: Shape, axes: str | None) -> np.ndarray:
        """A float32 map `(H, W)` on the pixels of `view`, interpolated back onto the image's own."""
        stored = np.ascontiguousarray(as_stored(values, self._orientation(axes)))
        return (
            stored
            if stored.shape == shape
            else cv2.resize(stored, shape[::-1], interpolation=cv2.INTER_LINEAR)
        )

    def native_points(self, points: np.ndarray, shape: Shape, axes: str | None) -> np.ndarray:
        """x and y `(..., 2)` in fractions of the whole view, as the image's own pixel coordinates."""
        corners = upright(np.array([[[0, 0], [1, 0]], [[0, 1], [1, 1]]]), self._orientation(axes))
        origin = corners[0, 0]
        return (origin + points @ np.array([corners[0, 1] - origin, corners[1, 0] - origin])) * shape[
            ::-1
        ] - 0.5

    def masks(
        self, probabilities: np.ndarray, scan: Scan, *, largest_piece: bool = False, fill_holes: bool = False
    ) -> np.ndarray:
        """Boolean `(S, H, W)` on the scan's own pixels."""
        masks = self._decide(probabilities, scan.shape, scan.axes)
        for index in range(len(masks) if largest_piece or fill_holes else 0):
            cleaned = clean_mask(masks[index], largest_piece=largest_piece, fill_holes=fill_holes)
            masks[index] = cleaned & (masks[index] | ~masks.any(0)) if self.exclusive else cleaned
        return masks

    def _decide(self, probabilities: np.ndarray, shape: Shape, axes: str | None) -> np.ndarray:
        """It comes after the resizing, so outlines are smooth."""
        if not self.exclusive or len(probabilities) == 1:
            return np.stack([self.native(each, shape, axes) > 0.5 for each in probabilities])
        # A pixel that is surely one of two classes that look alike goes to the likelier.
        inside = self.native(probabilities.sum(0), shape, axes) > 0.5
        best, winner = np.zeros(shape, np.float32), np.zeros(shape, np.uint16)
        for index, each in enumerate(probabilities):
            native = self.native(each, shape, axes)
            np.copyto(winner, index, where=native > best)
            np.maximum(best, native, out=best)
        return np.stack([inside & (winner == index) for index in range(len(probabilities))])

    def transposes(self, axes: str | None) -> bool:
        return ORIENTATIONS[self._orientation(axes)][0]

    def _orientation(self, axes: str | None) -> int:
        return orientation_towards(axes, self.axes)


def whole_image(size: int, channels: int, window: Sequence[float] | None = None) -> Plan:
    """The plan of a config that has none, as in format 1. A window that starts below 0 is a CT window."""
    kinds = ["signed"] if window and window[0] < 0 else []
    return Plan(grid=(size, size), channels=channels, window=window, kinds=kinds)


def picture_of(scan: Scan, size: int, window: Sequence[float] | None) -> np.ndarray:
    """uint8 `(size, size, 3)`, for people to look at. Of more than three channels it shows the first."""
    shown = scan if scan.samples in (1, 3) else Scan(scan.pixels[..., 0])
    return np.moveaxis(
        Plan(grid=(size, size), channels=3, window=window, dicom_rules=True).view(shown), 0, -1
    )
