"""Polygons, ellipses and bitmaps that paint themselves. The pixel (0, 0) spans 0 to 1, as in COCO."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..inspection import FileFacts


@dataclass(frozen=True)
class Polygon:
    points: np.ndarray  # (N, 2), as x and y
    relative: bool = False  # in shares of the width and the height

    def __call__(self, canvas: np.ndarray, image: FileFacts, ink: bool) -> None:
        from pycocotools import mask as coco

        size = np.array(canvas.shape[::-1])
        points = self.points * size if self.relative else self.points
        low = np.floor(points.min(axis=0)).clip(0, size).astype(int)
        high = np.ceil(points.max(axis=0) + 1).clip(0, size).astype(int)
        if (np.abs(points - size / 2) > 3 * size).any() or (high <= low).any():
            raise ValueError("a shape lies outside the image")
        width, height = (high - low).tolist()
        inside = coco.decode(coco.frPyObjects([(points - low).ravel().tolist()], height, width)[0]).view(bool)
        canvas[low[1] : high[1], low[0] : high[0]][inside] = ink


@dataclass(frozen=True)
class CocoRunLengths:
    """Down the columns, as a list or in COCO's packed text."""

    counts: list[int] | str
    size: tuple[int, ...]

    def __call__(self, canvas: np.ndarray, image: FileFacts, ink: bool) -> None:
        from pycocotools import mask as coco

        if self.size != canvas.shape:
            raise ValueError(f"its run lengths are of {self.size[::-1]} pixels, not {canvas.shape[::-1]}")
        if not isinstance(self.counts, str):
            canvas[from_runs(self.counts, self.size[::-1]).T] = ink
            return
        packed: Any = {"counts": self.counts.encode(), "size": list(self.size)}
        inside = coco.decode(packed).view(bool)
        if np.count_nonzero(inside) != coco.area(packed):
            raise ValueError("its run lengths do not add up to the image's size")
        canvas[inside] = ink


def polygon(numbers: Any, *, scale: float | None = None) -> Polygon:
    """From x and y in turn, or in pairs. `scale` is the number that stands for the whole width or height."""
    points = np.array(numbers, float).ravel()
    if len(points) < 6 or len(points) % 2 or not np.isfinite(points).all():
        raise ValueError(
            f"a polygon needs three or more points of two numbers each, and one has {len(points)} numbers"
        )
    return Polygon(points.reshape(-1, 2) / (scale or 1), relative=scale is not None)


def box(left: float, top: float, right: float, bottom: float, *, scale: float | None = None) -> Polygon:
    return polygon([left, top, right, top, right, bottom, left, bottom], scale=scale)


def ellipse(x: float, y: float, radius_x: float, radius_y: float, degrees: float = 0) -> Polygon:
    turns = np.linspace(0, 2 * np.pi, 180, endpoint=False)
    rim = (radius_x * np.cos(turns) + 1j * radius_y * np.sin(turns)) * np.exp(1j * np.radians(degrees))
    return polygon(np.column_stack([x + rim.real, y + rim.imag]))


def from_runs(counts: list[int], shape: tuple[int, ...]) -> np.ndarray:
    """Boolean, from the lengths of runs along the rows, of which the first is background."""
    if min(counts, default=0) < 0 or sum(counts) != shape[0] * shape[1]:
        raise ValueError("its run lengths do not add up to the mask's size")
    return np.repeat(np.arange(len(counts)) % 2 == 1, counts).reshape(shape)


def paste(canvas: np.ndarray, bitmap: np.ndarray, left: int, top: int, ink: bool) -> None:
    window = canvas[top : top + bitmap.shape[0], left : left + bitmap.shape[1]]
    if min(left, top) < 0 or not window.size:
        raise ValueError("a mask lies outside the image")
    window[bitmap[: window.shape[0], : window.shape[1]]] = ink
