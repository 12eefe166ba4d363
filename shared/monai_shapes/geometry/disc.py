"""Complex fields on the unit disc: where they are sampled, how they turn, and how far apart two are.

A field is held as an image `(B, 2, H, W)` of real and imaginary parts, or as complex values `(B, P)` at the
points of a grid. The "pixels" grid is the paper's. The "rings" grid is polar, with equal areas.
"""

import math
from functools import cache
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from .welding import cis, squared_modulus

SIZE, RADIUS = 128, 50
RINGS, SPOKES = 16, 128
TRIED_TURNS = 4096

Grid = Literal["pixels", "rings"]


@cache
@torch.inference_mode(False)
def disc_pixels() -> Tensor:
    """The flat indices of the 7845 pixels of a 128² image that lie in the disc."""
    axis = torch.arange(SIZE) - SIZE // 2
    return (axis[:, None] ** 2 + axis**2 <= RADIUS**2).flatten().nonzero()[:, 0]


@cache
@torch.inference_mode(False)
def grid_points(grid: Grid) -> Tensor:
    """z = x + iy at the points of a grid, in double precision."""
    if grid == "pixels":
        y, x = (torch.stack([disc_pixels() // SIZE, disc_pixels() % SIZE]).double() - SIZE // 2) / RADIUS
        return torch.complex(x, y)
    radii = ((torch.arange(RINGS).double() + 0.5) / RINGS).sqrt()
    return (radii[:, None] * cis(torch.arange(SPOKES).double() * (2 * math.pi / SPOKES))).flatten()


def to_image(values: Tensor) -> Tensor:
    """Values on the pixel grid as an image `(B, 2, 128, 128)` that is 0 outside the disc (eq. 5)."""
    parts = torch.view_as_real(values).transpose(1, 2)
    places = disc_pixels().to(values.device).expand_as(parts)
    return parts.new_zeros(len(values), 2, SIZE**2).scatter_(2, places, parts).unflatten(2, (SIZE, SIZE))


def from_image(image: Tensor) -> Tensor:
    """The inverse of `to_image`."""
    return torch.complex(*image.flatten(2)[:, :, disc_pixels().to(image.device)].unbind(1))


def sample_image(image: Tensor, grid: Grid, turn: Tensor | None = None) -> Tensor:
    """An image of any resolution at a grid's points. A `turn` θ `(B,)` gives e^{−2iθ}·B(e^{iθ}z) (eq. 9)."""
    rotation = cis(image.new_zeros(len(image)) if turn is None else turn)[:, None]
    places = rotation * (2 * RADIUS / SIZE) * grid_points(grid).to(rotation) + (1 + 1j) / SIZE
    parts = F.grid_sample(image, torch.view_as_real(places)[:, None], align_corners=False)
    return torch.complex(parts[:, 0, 0], parts[:, 1, 0]) * rotation.conj().square()


def limit_modulus(values: Tensor) -> Tensor:
    """The nearest values with |B| < 1, with a margin for rounding."""
    return values * (squared_modulus(values) * (1 + 1e-5)).clamp_min(1).rsqrt()


def normalising_turn(rings: Tensor) -> Tensor:
    """The turn `(B,)` after which arg ∫B = 0 and arg ∫B/z lies in [0, π) (eq. 3)."""
    mean = rings.mean(1)
    # A disc has no direction, and no derivative of one.
    turn = torch.where(mean.abs() > 1e-6, mean, 1).angle() / 2
    moment = (rings / grid_points("rings").to(rings)).mean(1) * cis(-turn)
    return torch.where(moment.imag < 0, turn + math.pi, turn)


def mean_squared_difference(first: Tensor, second: Tensor) -> Tensor:
    """Mean |ΔB|² `(B,)` between values on one grid (eq. 10)."""
    return squared_modulus(first - second).mean(1)


def aligned_difference(first: Tensor, second: Tensor) -> Tensor:
    """Mean |ΔB|² `(B,)` between values on the rings, at the turn that makes it least.

    Unlike a difference after eq. 3, it is continuous in both shapes, also where one is symmetric.
    """
    first, second = (torch.fft.fft(v.unflatten(1, (RINGS, SPOKES)), norm="ortho") for v in (first, second))
    # A turn by θ multiplies the angular mode m by e^{i(m − 2)θ}.
    orders = torch.fft.fftfreq(SPOKES, 1 / SPOKES, device=first.device).long() - 2
    with torch.no_grad():
        spectrum = first.new_zeros(len(first), TRIED_TURNS)
        spectrum[:, orders] = (first * second.conj()).sum(1)
        best = torch.fft.ifft(spectrum).real.argmax(1)
    turns = (best[:, None, None] * orders).to(first.real.dtype) * (2 * math.pi / TRIED_TURNS)
    return mean_squared_difference((first * cis(turns)).flatten(1), second.flatten(1))
