"""Sub-pixel outlines of masks.

Points are (x, y) = (column, row), with pixel centres at whole numbers; as complex numbers, x + iy. Every
outline runs the way that makes its signed area positive: clockwise on a screen, where y points down.
"""

from typing import Any, cast

import contourpy
import cv2
import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

LEVEL = 0.5
# In pixels. One full pixel has an outline of area ½; a soft speck can shrink to a point.
SMALLEST_AREA = 0.25


def outer_contour(mask: ArrayLike) -> np.ndarray | None:
    """The outline `(n, 2)` of the largest piece of a soft or hard mask `(H, W)`, or None if it is empty.

    It is the level ½ between pixel centres, with 0 beyond the border. Holes are ignored, and count towards
    a piece's size. The first point is not repeated at the end.
    """
    values = np.asarray(mask)
    left, top, width, height = cv2.boundingRect(np.ascontiguousarray(values > LEVEL).view(np.uint8))
    if width == 0:
        return None
    left, top, right, bottom = max(left - 1, 0), max(top - 1, 0), left + width + 1, top + height + 1
    crop = values[top:bottom, left:right]
    window = np.zeros((crop.shape[0] + 2, crop.shape[1] + 2))
    window[1:-1, 1:-1] = crop
    tracer = contourpy.contour_generator(z=window, line_type="ChunkCombinedOffset")
    (points,), (offsets,) = cast(Any, tracer.lines(LEVEL))
    if points is None:
        return None
    x, y = points.T
    swept = np.concatenate([[0], np.cumsum(x[:-1] * y[1:] - x[1:] * y[:-1]) / 2])
    areas = swept[offsets[1:] - 1] - swept[offsets[:-1]]
    largest = areas.argmax()
    if not areas[largest] >= SMALLEST_AREA:
        return None
    return points[offsets[largest] : offsets[largest + 1] - 1] + np.array([left - 1, top - 1])


def resample_evenly(contour: ArrayLike, count: int) -> np.ndarray:
    """`count` points at equal steps along a closed contour `(n, 2)`, starting at its first point."""
    corners = torch.view_as_complex(torch.from_numpy(np.asarray(contour).astype(np.float64, order="C")))
    return torch.view_as_real(space_evenly(corners, count)).numpy()


def space_evenly(contours: Tensor, count: int) -> Tensor:
    """`resample_evenly` for complex contours `(..., n)`, with a gradient. Points may repeat."""
    steps = contours.roll(-1, -1) - contours
    return walk(contours, steps, steps.abs(), count)


def walk(starts: Tensor, steps: Tensor, durations: Tensor, count: int) -> Tensor:
    """Positions at `count` equal times on a path whose leg j covers `steps[j]` in `durations[j]`."""
    ends = durations.cumsum(-1)
    times = ends[..., -1:] * (torch.arange(count, dtype=ends.dtype, device=ends.device) / count)
    leg = torch.searchsorted(ends.detach(), times.detach(), right=True).clamp_max(ends.shape[-1] - 1)
    left = (ends.gather(-1, leg) - times) / durations.gather(-1, leg).clamp_min(1e-12)
    return starts.gather(-1, leg) + steps.gather(-1, leg) * (1 - left)
