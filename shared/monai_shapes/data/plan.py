"""How an image becomes the network's input, and how probabilities come back. It travels in the bundle."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from ..errors import InputError
from ..geometry.pieces import bounding_box, clean_mask
from .formats.grids import own_window, resize, sample, scale_intensity
from .formats.scan import LOOP, ORIENTATIONS, Scan, as_stored, orientation_towards, upright
from .formats.slicing import AXIAL, Slicing

Shape = tuple[int, ...]
Spacing = Sequence[float] | None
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
    channels: int  # the network's: the image's own, for a slice and for each of its neighbours
    channel_files: int = 1
    scale: float | None = None  # for tiles: their pixels for each of the image's
    pixel_mm: float | None = None  # for tiles: the size of their pixels, in images whose spacing is known
    tiles_per_case: int = 1  # or slices, in an epoch of training
    stack: str | None = None  # "volume" or "loop", if it was drawn for those
    plane: str = AXIAL  # in which a volume is sliced, unless its own slices are thick
    neighbours: int = 0  # on each side of a slice
    contrasts: bool = False  # three channels are separate measurements, and not colours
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

    @property
    def image_channels(self) -> int:
        return self.channels // (2 * self.neighbours + 1)

    def slicing(self, shape: Shape, spacing: Spacing, axes: str | None) -> Slicing:
        return Slicing.of(shape, spacing, axes, self.plane)

    def view(self, scan: Scan) -> np.ndarray:
        """uint8 `(channels, H, W)`: the whole grid, or what is cut into tiles. A stack gives its `slices`."""
        slices = self.slices(scan)
        if scan.stack:
            return slices
        return self.with_neighbours(slices, 0) if self.neighbours else slices[:, 0]

    def slices(self, scan: Scan) -> np.ndarray:
        """uint8 `(image_channels, slices, H, W)`."""
        pixels, window = self._pixels(scan)
        slicing, shape = self.slicing(*scan.dimensions), self.view_shape(*scan.dimensions)
        orientation = self._orientation(slicing.axes)
        resized = [
            resize(np.ascontiguousarray(upright(p, orientation)), shape) for p in slicing.of_pixels(pixels)
        ]
        if self.image_channels in (1, 3) and self.channel_files == 1 and not self.contrasts:
            return self._scaled(resized, self.image_channels, window)
        # These are separate measurements, and a window is the first one's.
        return np.concatenate(
            [
                self._scaled(planes, 1, None if index else window)
                for index, planes in enumerate(zip(*map(cv2.split, resized), strict=True))
            ]
        )

    def with_neighbours(self, slices: np.ndarray, index: int) -> np.ndarray:
        """The network's channels for one of the `slices`. The first and the last one repeat outwards."""
        around = np.arange(index - self.neighbours, index + self.neighbours + 1).clip(0, slices.shape[1] - 1)
        return slices[:, around].swapaxes(0, 1).reshape(-1, *slices.shape[2:])

    def view_shape(self, shape: Shape, spacing: Spacing, axes: str | None) -> tuple[int, int]:
        """Of one slice."""
        if self.scale is None:
            return self.grid[0], self.grid[1]
        one = self.slicing(shape, spacing, axes)
        scales = np.divide(one.spacing, self.pixel_mm) if one.spacing and self.pixel_mm else self.scale
        height, width = (max(1, round(side)) for side in np.multiply(one.shape, scales))
        return (width, height) if self.transposes(one.axes) else (height, width)

    def view_of_masks(self, masks: np.ndarray, spacing: Spacing, axes: str | None) -> np.ndarray:
        """`(S, H, W)` or `(S, slices, H, W)` of any type, on the pixels of `view`."""
        slicing, shape = self.slicing(*(image := (masks.shape[1:], spacing, axes))), self.view_shape(*image)
        orientation = self._orientation(slicing.axes)
        slices = [
            sample(np.moveaxis(upright(np.moveaxis(each, 0, -1), orientation), -1, 0), shape)
            for each in slicing.of_masks(masks)
        ]
        return slices[0] if slicing.axis is None else np.stack(slices, 1)

    def native(
        self, values: np.ndarray, shape: Shape, axes: str | None, spacing: Spacing = None
    ) -> np.ndarray:
        """A map on the pixels of `view`, interpolated back onto the image's own, as float32."""
        if len(shape) == 3:
            slicing, native = self.slicing(shape, spacing, axes), np.empty(shape, np.float32)
            for target, each in zip(slicing.of_pixels(native), values, strict=True):
                target[:] = self.native(each, slicing.shape, slicing.axes)
            return native
        stored = np.ascontiguousarray(as_stored(values, self._orientation(axes)), np.float32)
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
        """Boolean `(S, ...)` on the scan's own pixels. A volume is cleaned in 3D, and a loop by the frame."""
        slicing, masks = self.slicing(*scan.dimensions), np.zeros((len(probabilities), *scan.shape), bool)
        slices = probabilities.swapaxes(0, 1) if scan.stack else probabilities[None]
        for target, each in zip(slicing.of_masks(masks), slices, strict=True):
            self._decide(each.astype(np.float32, copy=False), target, slicing.axes)
        for whole in masks.swapaxes(0, 1) if scan.stack == LOOP else [masks]:
            self._clean(whole, largest_piece, fill_holes)
        return masks

    def _pixels(self, scan: Scan) -> tuple[np.ndarray, Sequence[float] | None]:
        """With the model's channels and without padding, and the window that suits them."""
        if self.window and self.kinds and scan.kind not in self.kinds:
            expected = " or ".join(KINDS[kind] for kind in self.kinds)
            raise InputError(
                f"{scan.source}: it holds {KINDS[scan.kind]}; the model's window needs {expected}"
            )
        pixels = scan.planes(self.image_channels, exactly=self.contrasts or scan.has_contrasts)
        window = self.window
        if self.dicom_rules and scan.padding is not None and pixels.shape == scan.shape:
            pixels = np.where(scan.padding, pixels[~scan.padding].min(), pixels)
        if self.dicom_rules and window and scan.inverted_from is not None:
            window = [scan.inverted_from - end for end in reversed(window)]
        return pixels, window

    def _scaled(
        self, slices: Sequence[np.ndarray], channels: int, window: Sequence[float] | None
    ) -> np.ndarray:
        """One scale holds for a whole stack, unless the network has learned from single images."""
        headroom = HEADROOM if self.fine else 0
        if window is None and self.stack and len(slices) > 1:
            window = own_window(np.stack(slices), headroom)
        scaled = [scale_intensity(s, channels=channels, window=window, headroom=headroom) for s in slices]
        return np.stack(scaled, 1) if len(scaled) > 1 else scaled[0][:, None]

    def _clean(self, masks: np.ndarray, largest_piece: bool, fill_holes: bool) -> None:
        for index in range(len(masks) if largest_piece or fill_holes else 0):
            cleaned = clean_mask(masks[index], largest_piece=largest_piece, fill_holes=fill_holes)
            masks[index] = cleaned & (masks[index] | ~masks.any(0)) if self.exclusive else cleaned

    def _decide(self, probabilities: np.ndarray, masks: np.ndarray, axes: str | None) -> None:
        """Sets the empty `masks` of one slice. It comes after the resizing, so outlines are smooth."""
        shape = masks.shape[1:]
        if not self.exclusive or len(probabilities) == 1:
            for mask, each in zip(masks, probabilities, strict=True):
                if each.max() > 0.5:
                    np.greater(self.native(each, shape, axes), 0.5, out=mask)
            return
        # A pixel that is surely one of two classes that look alike goes to the likelier.
        if (total := probabilities.sum(0)).max() <= 0.5:
            return
        inside = self.native(total, shape, axes) > 0.5
        del total
        box = bounding_box(inside)
        best, winner = np.zeros_like(inside[box], np.float32), np.zeros_like(inside[box], np.uint16)
        for index, each in enumerate(probabilities):
            native = self.native(each, shape, axes)[box]
            np.copyto(winner, index, where=native > best)
            np.maximum(best, native, out=best)
        for index, mask in enumerate(masks):
            mask[box] = inside[box] & (winner == index)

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
