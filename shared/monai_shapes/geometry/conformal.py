"""The conformal warp f⁻¹∘υ∘g∘f, which maps a rectangle onto itself and so crops and pads nothing.

An image of any shape is the square [−1, 1]² of z = x + iy, with x along its last axis. f takes the square
to the unit disc, g(w) = (w − α)/(1 − ᾱw) moves α to the centre, and υ turns by an angle in radians.
"""

import functools
import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ..errors import InputError
from .conformal_grid import source_grid
from .square_disc import disc_to_square, square_to_disc

Alphas = complex | Sequence[complex] | np.ndarray | Tensor
Angles = float | Sequence[float] | np.ndarray | Tensor

MODES = ("bilinear", "nearest", "bicubic")


def conformal_warp(image: Tensor, alpha: Alphas, angle: Angles, *, mode: str | None = None) -> Tensor:
    """Move the content of `image`, (C, H, W) or (B, C, H, W), by f⁻¹∘υ∘g∘f. Shape, type and device stay.

    Args:
        alpha, angle: one for all samples, or one for each; |α| < 1.
        mode: `bilinear`, `nearest` or `bicubic`. Left out, it is `nearest` for integers and booleans, so
            that labels stay labels, and `bilinear` for floats.
    """
    return warp_together([torch.as_tensor(image)], alpha, angle, modes=[mode])[0]


def conformal_points(points: Tensor, alpha: complex, angle: float, *, size: tuple[int, int]) -> Tensor:
    """Where `conformal_warp` takes `points` (..., 2) of an image whose `size` is (H, W).

    A point is x, y in pixels, with (0, 0) at the centre of the first pixel.
    """
    points = torch.as_tensor(points)
    (alpha,), (angle,) = _checked_parameters(alpha, angle, count=1)
    sides = torch.tensor(size[::-1], dtype=torch.float64)
    if points.shape[-1:] != (2,) or len(sides) != 2:
        raise InputError(
            f"Points need shape (..., 2) and a size (H, W), not {tuple(points.shape)} and {size}."
        )
    z = (2 * points.detach().cpu().double().reshape(-1, 2) + 1) / sides - 1
    if not (z.abs() <= 1 + 1e-6).all():
        raise InputError(f"Some points lie outside the image of {size[0]} rows and {size[1]} columns.")
    w = rotation(mobius(torch.complex(*square_to_disc(*z.clamp(-1, 1).T)), alpha), angle)
    moved = ((torch.stack(disc_to_square(w.real, w.imag), dim=-1) + 1) * sides - 1) / 2
    return moved.reshape(points.shape).to(points.device, torch.promote_types(points.dtype, torch.float32))


def mobius(w: Tensor, alpha: complex) -> Tensor:
    return (w - alpha) / (1 - w * alpha.conjugate())


def rotation(w: Tensor, angle: float) -> Tensor:
    return w * np.exp(1j * angle)


def inverse_parameters(alpha: Alphas, angle: Angles) -> tuple[np.ndarray, np.ndarray]:
    """The α and angle that undo a warp: g⁻¹∘υ⁻¹ is again a Möbius map followed by a turn."""
    return -np.asarray(alpha) * np.exp(1j * np.asarray(angle)), -np.asarray(angle)


def warp_together(
    images: Sequence[Tensor], alpha: Alphas, angle: Angles, *, modes: Sequence[str | None]
) -> list[Tensor]:
    """`conformal_warp` for several images; those of one size share a grid."""
    alpha, angle = _checked_parameters(alpha, angle, count=count_samples(images))
    moving = (alpha != 0) | (angle != 0)
    grid_for = functools.cache(functools.partial(source_grid, alpha[moving], angle[moving]))
    results = []
    for image, mode in zip(images, modes, strict=True):
        batch = image if image.ndim == 4 else image[None]
        if moving.any():
            grid = grid_for(batch.shape[2:], image.device, precise=image.dtype == torch.float64)
            batch = _resample_some(batch, moving, grid, sampling_mode(image, mode))
        else:
            batch = batch.clone()
        results.append(batch if image.ndim == 4 else batch[0])
    return results


def count_samples(images: Sequence[Tensor]) -> int:
    """How many samples each of `images` holds."""
    shapes = [tuple(image.shape) for image in images]
    if any(len(shape) not in (3, 4) or 0 in shape for shape in shapes):
        raise InputError(f"The conformal warp needs shape (C, H, W) or (B, C, H, W), but got {shapes}.")
    if any(len(shape) == 4 and shape[-1] == 1 for shape in shapes):
        raise InputError(
            f"The conformal warp is 2D, and {shapes} ends in one slice. Drop that axis with `SqueezeDim`."
        )
    if len({shape[:-3] for shape in shapes}) != 1:
        raise InputError(f"Images that move together need the same number of samples, but got {shapes}.")
    return shapes[0][0] if len(shapes[0]) == 4 else 1


def sampling_mode(image: Tensor, mode: str | None) -> str:
    if mode is None:
        return "bilinear" if image.is_floating_point() else "nearest"
    if mode not in MODES:
        raise InputError(f"mode must be one of {', '.join(MODES)}, not {mode!r}.")
    return str(mode)


def _resample_some(batch: Tensor, moving: np.ndarray, grid: Tensor, mode: str) -> Tensor:
    if moving.all():
        return _resample(batch, grid, mode)
    moved = iter(_resample(torch.stack([batch[row] for row in np.flatnonzero(moving)]), grid, mode))
    return torch.stack(
        [next(moved) if moves else sample for sample, moves in zip(batch, moving, strict=True)]
    )


def _resample(batch: Tensor, grid: Tensor, mode: str) -> Tensor:
    holds_every_value = torch.float32 if batch.dtype == torch.float32 or batch.itemsize < 4 else torch.float64
    values, points = batch.to(holds_every_value), grid.to(holds_every_value).permute(0, 2, 3, 1)
    result = _sample_in_strips(values, points, mode)
    if mode != "nearest" and not batch.is_floating_point():
        result = result.round_().clamp_(values.min(), values.max())
    return result.to(batch.dtype)


def _sample_in_strips(values: Tensor, points: Tensor, mode: str) -> Tensor:
    """On a CPU `grid_sample` gives each sample one thread, so a single image poses as a batch of strips."""
    # The outermost half pixel lies beyond the pixel centres, and repeats the edge.
    sample = functools.partial(F.grid_sample, mode=mode, padding_mode="border", align_corners=False)
    count = math.gcd(points.shape[1], torch.get_num_threads())
    if len(values) > 1 or not values.is_cpu or count == 1:
        return sample(values, points)
    strips = sample(values.expand(count, -1, -1, -1), points[0].unflatten(0, (count, -1)))
    return strips.transpose(0, 1).reshape(values.shape)


def _checked_parameters(alpha: Alphas, angle: Angles, *, count: int) -> tuple[np.ndarray, np.ndarray]:
    alphas = torch.as_tensor(alpha, dtype=torch.complex128, device="cpu").numpy(force=True).ravel()
    angles = torch.as_tensor(angle, dtype=torch.float64, device="cpu").numpy(force=True).ravel()
    if not {len(alphas), len(angles)} <= {1, count}:
        raise InputError(f"Got {len(alphas)} alphas and {len(angles)} angles for {count} sample(s).")
    if not ((abs(alphas) < 1).all() and np.isfinite(angles).all()):
        raise InputError(f"The warp needs |alpha| < 1 and a finite angle, but got {alpha} and {angle}.")
    return np.full(count, alphas), np.full(count, angles)
