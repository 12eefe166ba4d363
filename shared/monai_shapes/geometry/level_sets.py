"""Level sets and the damped hyperbolic flow that moves them. Equation numbers are the LHMCF-Net paper's.

A level set φ is `(..., H, W)` and positive inside. Lengths are in grid cells.
"""

import math

import torch
from torch import Tensor

FLAT_SLOPE = 1e-3  # Added to |∇φ| in quadrature, so that flat regions have a normal and a derivative.
WEIGHT_FLOOR = 1e-6  # Added to pooling weights, so that an empty region has a mean.
SERIES_BELOW = 0.25  # The βΔt below which the integrator's closed forms lose digits in float32.


def heaviside_logit(phi: Tensor) -> Tensor:
    """The logit of H(φ) = ½ + arctan(φ)/π, exact even where H itself rounds to 0 or 1."""
    one = torch.ones_like(phi)
    return torch.atan2(one, -phi).log() - torch.atan2(one, phi).log()


def gradient(phi: Tensor) -> tuple[Tensor, Tensor]:
    """∂φ/∂x and ∂φ/∂y, with x along the last axis: central differences, one-sided at the border."""
    return _derivative(phi, -1), _derivative(phi, -2)


def _derivative(field: Tensor, dim: int) -> Tensor:
    # `torch.gradient` gives the same, but fixes the batch size of an exported network.
    steps = field.diff(dim=dim)
    first, last = steps.narrow(dim, 0, 1), steps.narrow(dim, -1, 1)
    return (torch.cat([first, steps], dim) + torch.cat([steps, last], dim)) / 2


def slope(phi: Tensor) -> Tensor:
    """|∇φ|."""
    return _length(*gradient(phi))


def curvature(phi: Tensor) -> Tensor:
    """κ = ∇·(∇φ/|∇φ|), eq. 9. As φ is positive inside, a disc of radius r has κ = −1/r, and shrinks."""
    along_x, along_y = gradient(phi)
    length = _length(along_x, along_y)
    return _derivative(along_x / length, -1) + _derivative(along_y / length, -2)


def _length(x: Tensor, y: Tensor) -> Tensor:
    return (x.square() + y.square() + FLAT_SLOPE**2).sqrt()


def masked_means(features: Tensor, masks: Tensor) -> Tensor:
    """Masked average pooling, eq. 18: features `(B, D, H, W)` and soft masks `(B, M, H, W)` to `(B, M, D)`.

    An empty mask gives the mean of the whole image.
    """
    return _weighted_means(features, masks.flatten(2) + WEIGHT_FLOOR)


def grid_means(features: Tensor, masks: Tensor, side: int) -> Tensor:
    """The masked mean in each region of a `side` × `side` grid, row by row: `(B, M, side², D)`.

    Every region also holds one cell's worth of the whole mask's mean, which is thus an empty region's mean.
    """
    index = torch.arange(side, device=masks.device).unsqueeze(1)
    rows, columns = (torch.arange(n, device=masks.device) * side // n == index for n in masks.shape[-2:])
    regions = (rows[:, None, :, None] & columns[None, :, None, :]).reshape(side * side, -1)
    masks = masks.flatten(2).unsqueeze(2) + WEIGHT_FLOOR
    weights = masks * (regions.to(masks.dtype) + 1 / masks.sum(-1, keepdim=True))
    return _weighted_means(features, weights.flatten(1, 2)).unflatten(1, (-1, side * side))


def _weighted_means(features: Tensor, weights: Tensor) -> Tensor:
    return weights @ features.flatten(2).transpose(1, 2) / weights.sum(-1, keepdim=True)


def squared_distances(unit_features: Tensor, means: Tensor) -> Tensor:
    """‖Z − c‖² for features `(B, D, H, W)` of length 1 and means `(B, M, D)`: `(B, M, H, W)`.

    As 1 − 2 Z·c + ‖c‖² it is one matrix product, with no D × H × W difference for each mean.
    """
    distances = 1 + means.square().sum(-1, keepdim=True) - 2 * means @ unit_features.flatten(2)
    return distances.unflatten(2, unit_features.shape[-2:])


def hyperbolic_step(
    phi: Tensor, velocity: Tensor, force: Tensor, *, damping: Tensor, time_step: Tensor
) -> tuple[Tensor, Tensor]:
    """φ and φₜ after one step of φₜₜ + βφₜ = F, eqs. 16–17: exact for a constant force, at any β ≥ 0."""
    rate = damping * time_step
    first, second = _exponential_weights(rate)
    return (
        phi + time_step * first * velocity + time_step**2 * second * force,
        torch.exp(-rate) * velocity + time_step * first * force,
    )


def _exponential_weights(x: Tensor) -> tuple[Tensor, Tensor]:
    """(1 − e⁻ˣ)/x and (x − 1 + e⁻ˣ)/x², which tend to 1 and ½ as x → 0."""
    # Each branch sees only arguments that suit it: a NaN in the unused one would still spoil the gradient.
    is_small = x < SERIES_BELOW
    small, large = torch.where(is_small, x, 0.0), torch.where(is_small, 1.0, x)
    series = sum((-small) ** n / math.factorial(n + 2) for n in range(1, 7)) + torch.full_like(x, 0.5)
    closed = -torch.expm1(-large) / large
    return torch.where(is_small, 1 - small * series, closed), torch.where(
        is_small, series, (1 - closed) / large
    )
