"""Masks that an annotation tool keeps as polygons, run lengths or layers, drawn when they are needed."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ...errors import InputError
from ..formats.reading import pixel_hash
from ..formats.scan import ORIENTATIONS, upright
from ..inspection import FileFacts
from ..store import digest, in_threads, remembered
from .facts import MaskFacts, drawn_slices

# Sets its pixels of a boolean canvas to the ink, or raises ValueError. The facts are the image's.
Shape = Callable[[np.ndarray, FileFacts, bool], None]


@dataclass(eq=False)
class Drawing:
    """All of one class on one image. It stands for a mask file that holds 0 and `value`."""

    path: Path  # of the export
    value: int
    size: tuple[int, int] | None  # the height and width of what was drawn on, if the export says
    strokes: list[tuple[Shape, bool]] = field(default_factory=list)  # a shape paints, or erases

    def draw(self, image: FileFacts) -> np.ndarray:
        """Boolean, on the upright image."""
        shape = tuple(image.shape)
        size, orientation = self.size or shape, 1
        if size != shape:
            if len(shape) == 3:
                raise ValueError("it was drawn on one picture, but the image is a volume or a loop")
            if not ORIENTATIONS[image.orientation][0] or size != shape[::-1]:
                raise ValueError(
                    f"it was drawn at {size[1]} × {size[0]}, but the image is {shape[1]} × {shape[0]}"
                )
            orientation = image.orientation
        canvas = np.zeros(size, bool)
        for paint, ink in self.strokes:
            paint(canvas, image, ink)
        return upright(canvas, orientation)

    def values(self, image: FileFacts, expected_hash: str) -> np.ndarray:
        try:
            region = self.draw(image)
            if _hash(region) != expected_hash:
                raise ValueError("other pixels")
        except ValueError as error:
            raise InputError(
                f"{self.path}: it has changed since the data was checked; start again"
            ) from error
        return region * np.min_scalar_type(self.value).type(self.value)


def inspect_drawings(
    drawings: Sequence[tuple[Drawing, Path, FileFacts]], exports: Collection[Path], problems: list[str]
) -> dict[Drawing, MaskFacts]:
    """Draw each once on its image. The result is kept until an export or an image changes."""

    def attempt(item: tuple[Drawing, Path, FileFacts]) -> tuple[str, bool, list[list[int]]] | str:
        drawing, path, image = item
        try:
            region = drawing.draw(image)
        except ValueError as error:
            return f"{drawing.path}: for {path.name}, {error}"
        return _hash(region), bool(region.any()), drawn_slices(region) if region.ndim == 3 else []

    if not drawings:
        return {}
    files = {path: path.stat() for path in sorted(exports)}
    key = digest(
        [(path, status.st_size, status.st_mtime_ns, status.st_ctime_ns) for path, status in files.items()],
        [
            (d.path, d.value, len(d.strokes), path, i.shape, i.orientation, i.corners)
            for d, path, i in drawings
        ],
    )
    results = remembered("drawn", key, lambda: list(in_threads(attempt, drawings, "Drawing masks")))
    problems += dict.fromkeys(result for result in results if isinstance(result, str))
    return {
        drawing: MaskFacts(
            result[0], image.shape, 1, None, values=[0, drawing.value][: 1 + result[1]], drawn=result[2]
        )
        for (drawing, _, image), result in zip(drawings, results, strict=True)
        if not isinstance(result, str)
    }


def _hash(region: np.ndarray) -> str:
    return pixel_hash(np.packbits(region, axis=-1))
