"""The region inside a closed polygon."""

import torch
import torch.nn.functional as F
from torch import Tensor

SUBPIXELS = 5  # Odd, so that no pixel is exactly half covered.


def polygon_coverage(polygons: Tensor, height: int, width: int) -> Tensor:
    """The share of each pixel, `(..., height, width)`, that polygons `(..., P, 2)` wind around.

    Corners are x, y in fractions of the width and height, and may lie outside the image.
    """
    rows, columns = height * SUBPIXELS, width * SUBPIXELS
    x0, y0 = polygons.reshape(-1, 1, *polygons.shape[-2:]).unbind(-1)
    x1, y1 = x0.roll(-1, -1), y0.roll(-1, -1)
    y = (torch.arange(rows, device=polygons.device)[:, None] + 0.5) / rows
    # An edge that crosses a row changes the winding number of everything to its right.
    change = (y1 > y).float() - (y0 > y).float()
    crossing = torch.where(change != 0, x0 + (y - y0) * (x1 - x0) / (y1 - y0), 0)
    column = (crossing * columns - 0.5).ceil().long().clamp(0, columns)
    winding = change.new_zeros(len(x0), rows, columns + 1).scatter_add_(2, column, change).cumsum_(2)
    return F.avg_pool2d(winding[..., :-1].ne_(0), SUBPIXELS).reshape(*polygons.shape[:-2], height, width)


def polygon_frame(polygons: Tensor) -> Tensor:
    """The centroid's x and y and the square root of the area, `(..., 3)`, of polygons `(..., P, 2)`."""
    following = polygons.roll(-1, -2)
    cross = polygons[..., :1] * following[..., 1:] - polygons[..., 1:] * following[..., :1]
    area = cross.sum(-2) / 2
    return torch.cat([((polygons + following) * cross).sum(-2) / (6 * area), area.abs().sqrt()], -1)


def mask_frame(masks: Tensor) -> Tensor:
    """The same three numbers for masks `(..., H, W)` of 0 and 1. An empty mask's centroid is NaN."""
    centroid = [
        (profile * (torch.arange(length, device=masks.device) + 0.5) / length).sum(-1) / profile.sum(-1)
        for profile, length in ((masks.sum(-2), masks.shape[-1]), (masks.sum(-1), masks.shape[-2]))
    ]
    return torch.stack([*centroid, masks.mean((-2, -1)).sqrt()], -1)
