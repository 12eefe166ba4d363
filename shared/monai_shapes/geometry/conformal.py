"""The conformal warp f⁻¹∘υ∘g∘f of a rectangle onto itself."""

import functools

import torch
from torch import Tensor

from .square_disc import disc_to_square, square_to_disc


def pixel_centres(height: int, width: int) -> Tensor:
    y, x = ((2 * torch.arange(n, dtype=torch.float64) + 1) / n - 1 for n in (height, width))
    return x + 1j * y[:, None]


@functools.lru_cache(maxsize=4)
def _pixels_on_disc(height: int, width: int, device: torch.device) -> Tensor:
    return square_to_disc(pixel_centres(height, width)).to(device, torch.complex64)


def source_points(alpha: Tensor, angle: Tensor, size: tuple[int, int], device: torch.device) -> Tensor:
    turn = torch.exp(-1j * angle)
    alpha, turn = (p.reshape(-1, 1, 1).to(device, torch.complex64, non_blocking=True) for p in (alpha, turn))
    w = turn * _pixels_on_disc(*size, device)
    return disc_to_square((w + alpha) / (1 + alpha.conj() * w))
