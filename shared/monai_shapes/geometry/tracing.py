"""Outlines of a batch of masks, with a gradient that reaches the pixels."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from .contours import outer_contour, space_evenly

# Each point is the mean of this many, so that pixel steps between two points do not alias.
OVERSAMPLING = 4
# The outline of a nearly flat mask moves without bound; its gradient is that of this slope per pixel.
LEAST_SLOPE = 0.01
STAND_IN = np.array([[0.0, 0.0], [1.0, 0.0], [0.0, 1.0]])


def trace_outlines(masks: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Complex outlines `(B, count)` of float masks `(B, H, W)`, and which masks `(B,)` have one.

    An empty mask gets a triangle, which keeps the batch solvable and is for the caller to discard.
    """
    traced = [outer_contour(mask) for mask in masks.detach().cpu().numpy()]
    found = torch.tensor([contour is not None for contour in traced], device=masks.device)
    contours = [STAND_IN if contour is None else contour for contour in traced]
    index = np.arange(max(len(contour) for contour in contours))
    corners = np.stack([contour.take(index, axis=0, mode="clip") for contour in contours])
    points = torch.view_as_complex(torch.from_numpy(corners).to(masks))
    if masks.requires_grad and torch.is_grad_enabled():
        points = points + _level_set_motion(masks, corners)
    return space_evenly(points, count * OVERSAMPLING).unflatten(1, (count, OVERSAMPLING)).mean(2), found


def _level_set_motion(masks: Tensor, corners: np.ndarray) -> Tensor:
    """Zeros with the derivative of each corner: it slides between its two pixels by −δφ / slope."""
    off_grid = np.abs(corners - corners.round())
    along_x = off_grid[..., 0] >= off_grid[..., 1]
    direction = np.stack([along_x, ~along_x], -1)
    first = np.where(direction, np.floor(corners), corners.round())
    fraction = torch.from_numpy((corners - first).sum(-1)).to(masks)
    padded = F.pad(masks, (1, 2, 1, 2))

    def value_at(pixels: np.ndarray) -> Tensor:
        index = ((pixels + 1) @ (1, padded.shape[2])).astype(np.int64)
        return padded.flatten(1).gather(1, torch.from_numpy(index).to(masks.device))

    near, far = value_at(first), value_at(first + direction)
    level, slope = near.lerp(far, fraction), (far - near).detach()
    slide = (level.detach() - level) / slope.abs().clamp_min(LEAST_SLOPE).copysign(slope)
    return slide * torch.view_as_complex(torch.from_numpy(direction).to(masks))
