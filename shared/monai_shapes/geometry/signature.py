"""The harmonic Beltrami signature, exact and differentiable.

The welding's harmonic extension is H(z) = Σ cₖzᵏ + Σ c₋ₖz̄ᵏ, so B = H_z̄ / H_z is a ratio of two power
series. A "series" `(B, 2, K)` holds k·cₖ and k·c̄₋ₖ for k = 1..K, in the image's frame.
"""

from functools import lru_cache

import torch
from torch import Tensor

from ..errors import InputError
from .disc import Grid, grid_points, limit_modulus, normalising_turn, to_image
from .tracing import trace_outlines
from .welding import cis, conformal_welding, squared_modulus

POINTS = 160
# Shapes solved together. More would fall out of the processor's cache.
CHUNK = 16


def harmonic_beltrami_signature(masks: Tensor, *, points: int = POINTS) -> Tensor:
    """Masks `(B, 1, H, W)` in [0, 1] to signatures `(B, 2, 128, 128)`, turned as eq. 3 says.

    The shape is the largest piece above ½, with its holes filled and closed along the image's border.
    An empty mask gives 0. `points` on the outline set the resolution; time grows with their square or cube.
    """
    check_masks(masks)
    chunks = masks[:, 0].split(CHUNK)
    return torch.cat([signature_image(mask_series(chunk, points=points)[0]) for chunk in chunks])


def contour_signature(contours: Tensor) -> Tensor:
    """The same for closed contours `(B, N, 2)` of x, y, about evenly spaced and running either way."""
    if contours.ndim != 3 or contours.shape[1] < 16 or contours.shape[2] != 2:
        raise InputError(f"Contours must be (B, N, 2) with N of 16 or more, not {tuple(contours.shape)}.")
    z = torch.complex(*at_least_float32(contours).unbind(2))
    z = z - z.mean(1, keepdim=True)
    areas = (z.conj() * z.roll(-1, 1)).imag.sum(1, keepdim=True)
    if not (areas.abs() > 0).all():
        raise InputError("Every contour must be finite and enclose an area.")
    return signature_image(contour_series(torch.where(areas > 0, z, z.flip(1))))


def check_masks(masks: Tensor) -> None:
    if masks.ndim != 4 or masks.shape[1] != 1 or masks.numel() == 0:
        raise InputError(f"Masks must be (B, 1, H, W), not {tuple(masks.shape)}.")
    least, most = (float(value) for value in masks.detach().aminmax())
    if not -1e-3 <= least <= most <= 1 + 1e-3:
        raise InputError(f"Masks must lie in [0, 1], not in [{least:g}, {most:g}].")


def at_least_float32(tensor: Tensor) -> Tensor:
    """A plain tensor that is precise enough for the solver. MONAI's metadata would slow every step."""
    return tensor.as_subclass(Tensor).to(torch.promote_types(tensor.dtype, torch.float32))


def mask_series(masks: Tensor, *, points: int = POINTS) -> tuple[Tensor, Tensor]:
    """The series of masks `(B, H, W)`, which is 0 for an empty one, and which masks hold a shape."""
    contours, found = trace_outlines(at_least_float32(masks), points)
    return contour_series(contours) * found[:, None, None], found


def contour_series(contours: Tensor) -> Tensor:
    """The series of complex contours `(B, N)` of positive area, with N/2 terms."""
    count = contours.shape[1]
    with torch.autocast(contours.device.type, enabled=False):
        welding, first_angle = conformal_welding(contours, 4 * count)
    orders = torch.arange(1, count // 2 + 1, device=contours.device)
    coefficients = torch.fft.fft(torch.stack([welding, welding.conj()], 1), norm="forward")
    # Fading the last terms out keeps the cut-off series from ringing at the rim.
    weights = orders * torch.exp(-3 * (orders / len(orders)) ** 8) * cis(-orders * first_angle[:, None])
    return coefficients[..., 1 : len(orders) + 1] * weights[:, None]


def beltrami_coefficient(series: Tensor, grid: Grid) -> Tensor:
    """B = H_z̄ / H_z `(B, P)` on a grid. Where the cut-off series overshoots |B| = 1, it is brought back."""
    h_z, h_zbar_conjugate = (series @ _powers(grid, series.shape[2], series.dtype, series.device)).unbind(1)
    return limit_modulus((h_zbar_conjugate * h_z).conj() * (squared_modulus(h_z) + 1e-12).reciprocal())


def signature_image(series: Tensor) -> Tensor:
    """The signature `(B, 2, 128, 128)` of a series, turned as eq. 3 says."""
    turn = normalising_turn(beltrami_coefficient(series, "rings"))
    orders = torch.arange(1, series.shape[2] + 1, device=series.device)
    return to_image(beltrami_coefficient(series * cis(orders * turn[:, None, None]), "pixels"))


@lru_cache(maxsize=8)
@torch.inference_mode(False)
def _powers(grid: Grid, count: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    powers = torch.linalg.vander(grid_points(grid), N=count).T
    # Subnormal numbers would slow the product many times over.
    return torch.where(powers.abs() > 1e-15, powers, 0).to(device, dtype).contiguous()
