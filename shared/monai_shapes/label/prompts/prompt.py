"""A box and clicks, from each client's way of writing them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from ...data.formats.scan import ORIENTATIONS
from ...errors import InputError


@dataclass(frozen=True)
class Prompt:
    """Places are x and y, in fractions of a slice's width and height."""

    box: np.ndarray | None = None  # the lowest corner and the highest
    points: np.ndarray = field(default_factory=lambda: np.empty((0, 2)))
    inside: Sequence[bool] = ()  # for each point, whether it is on the object
    slice: int = 0

    @classmethod
    def of_request(cls, request: Mapping[str, Any], shape: Sequence[int]) -> Self:
        """For an image of (slices, rows, columns). Clicks on other slices than the prompt's are dropped."""
        size = np.array(shape[::-1])
        foreground, background = (_clicks(request, key, size) for key in ("foreground", "background"))
        corners = _corners(request, size)
        if corners is None and not len(foreground):
            raise InputError("A prompt needs a box in `roi`, or a click in `foreground`.")
        clicks = np.vstack([foreground, background])
        # 3D Slicer's `slice` is that of its last click, but for a box alone it is an offset in mm.
        if request.get("slice") in clicks[:, 2].tolist():
            index = int(request["slice"])
        else:
            index = int(foreground[-1, 2] if corners is None else corners[:, 2].mean())
            index = int(clicks[-1, 2]) if corners is not None and len(clicks) else index
        here = clicks[:, 2] == index
        return cls(
            None if corners is None else (corners[:, :2] + [[0], [1]]) / size[:2],
            (clicks[here, :2] + 0.5) / size[:2],
            (np.flatnonzero(here) < len(foreground)).tolist(),
            index,
        )

    def upright(self, orientation: int) -> Self:
        """The clients ignore a picture's EXIF orientation, and the networks do not."""
        transposed, rows, columns = ORIENTATIONS[orientation]

        def turned(places: np.ndarray) -> np.ndarray:
            return 0.5 + ((places[:, ::-1] if transposed else places) - 0.5) * [columns, rows]

        box = None if self.box is None else np.sort(turned(self.box), axis=0)
        return replace(self, box=box, points=turned(self.points))


def _numbers(request: Mapping[str, Any], key: str) -> np.ndarray:
    try:
        return np.asarray_chkfinite(request.get(key) or [], float).round().astype(int)
    except (TypeError, ValueError) as error:
        raise InputError(f"`{key}` must hold pixel coordinates, not {request[key]!r}.") from error


def _clicks(request: Mapping[str, Any], key: str, size: np.ndarray) -> np.ndarray:
    if not (numbers := _numbers(request, key)).size:
        return np.empty((0, 3), int)
    if numbers.ndim != 2 or numbers.shape[1] not in ((2, 3) if size[2] == 1 else (3,)):
        raise InputError(f"`{key}` must be a list of [column, row, slice]. Only a 2D image needs no slice.")
    clicks = np.pad(numbers[:, :2], ((0, 0), (0, 1))) if size[2] == 1 else numbers
    if (outside := ((clicks < 0) | (clicks >= size)).any(1)).any():
        raise InputError(f"The click {numbers[outside][0].tolist()} is outside the image, {size.tolist()}.")
    return clicks


def _corners(request: Mapping[str, Any], size: np.ndarray) -> np.ndarray | None:
    if not (numbers := _numbers(request, "roi")).size:
        return None
    if numbers.size == 6:
        corners = numbers.reshape(3, 2).T * [1, 1, size[2] > 1]
    elif numbers.size == 4 and size[2] == 1:
        corners = np.pad(numbers.reshape(2, 2), ((0, 0), (0, 1)))
    else:
        raise InputError("`roi` must be [x0, x1, y0, y1, z0, z1], or [x0, y0, x1, y1] for a 2D image.")
    low, high = corners = np.sort(corners, axis=0)
    if (high < 0).any() or (low >= size).any():
        raise InputError(f"The box {numbers.tolist()} is outside the image, {size.tolist()}.")
    return corners.clip(0, size - 1)
