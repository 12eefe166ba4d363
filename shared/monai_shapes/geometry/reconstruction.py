"""The way back, from a signature to its shape."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from ..errors import InputError
from .disc import RADIUS, SIZE
from .signature import at_least_float32
from .welding import cis

# The plane is taken as periodic. The copies of the disc disturb G by about 3·(RADIUS / PERIOD)⁴.
PERIOD = 320
MOST_STEPS = 300


def shape_of_signature(signatures: Tensor, *, points: int = 256) -> Tensor:
    """Outlines `(B, points, 2)` of x, y for signatures `(B, 2, 128, 128)`, up to place, size and turn.

    The shape is G(disc), where G = z + O(1/z) has the Beltrami coefficient B inside the disc and 0 outside.
    """
    if signatures.ndim != 4 or signatures.shape[1:] != (2, SIZE, SIZE):
        raise InputError(f"Signatures must be (B, 2, {SIZE}, {SIZE}), not {tuple(signatures.shape)}.")
    margin = (PERIOD - SIZE) // 2
    beltrami = torch.complex(*F.pad(at_least_float32(signatures), [margin] * 4).unbind(1))
    if not (beltrami.abs() <= 1).all():
        raise InputError("A signature must have |B| ≤ 1 everywhere.")
    periodic, shear = _solve_beltrami(beltrami)
    circle = RADIUS * cis(torch.arange(points).to(beltrami.real) * (2 * math.pi / points))
    places = torch.view_as_real((2 * circle + (1 + 1j)) / PERIOD).expand(len(beltrami), 1, -1, -1)
    parts = F.grid_sample(torch.stack([periodic.real, periodic.imag], 1), places, align_corners=False)
    outline = circle + shear[:, None] * circle.conj() + torch.complex(parts[:, 0, 0], parts[:, 1, 0])
    return torch.view_as_real(outline / RADIUS)


def _solve_beltrami(beltrami: Tensor) -> tuple[Tensor, Tensor]:
    """The periodic part and the shear of G = z + shear·z̄ + periodic, in pixels.

    G_z̄ is the fixed point of h ↦ B·(1 + Sh), where the Beurling transform S is a Fourier multiplier.
    """
    axis = 2 * math.pi * torch.fft.fftfreq(PERIOD).to(beltrami.real)
    frequency = axis + 1j * axis[:, None]
    reciprocal = torch.where(frequency == 0, 0, 1 / frequency)
    beurling = frequency.conj() * reciprocal
    g_zbar = beltrami
    for _ in range(MOST_STEPS):
        previous, g_zbar = g_zbar, beltrami * (1 + torch.fft.ifft2(beurling * torch.fft.fft2(g_zbar)))
        if torch.view_as_real(g_zbar - previous).abs().max() < 1e-3:
            break
    return torch.fft.ifft2(-2j * reciprocal * torch.fft.fft2(g_zbar)), g_zbar.mean((1, 2))
