"""The sampling grid of the conformal warp: the part that runs for every pixel."""

import functools
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from .square_disc import disc_to_square, square_to_disc

CPU_BLOCK = 2**17  # points at a time, so that intermediate values stay in the cache


def pixel_centres(count: int) -> Tensor:
    """Along a side that spans −1 to 1."""
    return (2 * torch.arange(count, dtype=torch.float64) + 1) / count - 1


def source_grid(
    alpha: np.ndarray, angle: np.ndarray, size: Sequence[int], device: torch.device, *, precise: bool = False
) -> Tensor:
    """(B, 2, H, W): the x and y that each pixel's content comes from, f⁻¹∘g⁻¹∘υ⁻¹∘f."""
    dtype = torch.float64 if precise else torch.float32
    reciprocals = _reciprocals_on_disc(*size, dtype, device)
    turn = np.exp(-1j * angle)
    constants = np.stack([alpha.conj() * turn, (1 - abs(alpha) ** 2) * turn, alpha])
    parts = torch.tensor(np.stack([constants.real, constants.imag], axis=1)[..., None], dtype=dtype)
    pole, residue, centre = (pair.unbind() for pair in parts.to(device, non_blocking=True).unbind())

    grid = reciprocals.new_empty(len(alpha), *reciprocals.shape)
    step = max(CPU_BLOCK // len(alpha), 1024) if device.type == "cpu" else grid.shape[-1]
    for block, out in zip(reciprocals.split(step, dim=-1), grid.split(step, dim=-1), strict=True):
        out[:, 0], out[:, 1] = disc_to_square(*_undo_on_disc(block.unbind(), pole, residue, centre))
    return grid.unflatten(-1, size)


def _undo_on_disc(
    reciprocal: Sequence[Tensor], pole: Sequence[Tensor], residue: Sequence[Tensor], centre: Sequence[Tensor]
) -> tuple[Tensor, Tensor]:
    """g⁻¹(υ⁻¹(w)) = centre + residue / (1/w + pole), each given as its real and imaginary part."""
    x, y = reciprocal[0] + pole[0], reciprocal[1] + pole[1]
    squared_modulus = (x * x).addcmul_(y, y)
    u, v = (x * residue[0]).addcmul_(y, residue[1]), x.mul_(residue[1]).addcmul_(y, residue[0], value=-1)
    return torch.addcdiv(centre[0], u, squared_modulus, out=u), torch.addcdiv(
        centre[1], v, squared_modulus, out=v
    )


@functools.lru_cache(maxsize=4)
def _reciprocals_on_disc(height: int, width: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    """(2, H·W): 1/f at every pixel. A pixel at the very centre is nudged, to keep it finite."""
    u, v = square_to_disc(pixel_centres(width) + 1e-15, pixel_centres(height)[:, None])
    return torch.stack([u, -v]).div_(u * u + v * v).flatten(1).to(dtype).to(device, non_blocking=True)
