"""The conformal welding of a contour, by a boundary integral equation, and the contour of a welding.

Contours are complex `(B, N)`, roughly evenly spaced, with positive area. Panel j joins points j and j + 1.
"""

import math

import torch
from torch import Tensor

from .contours import walk

CENTRE_CANDIDATES = 32
NEWTON_STEPS = 20


def conformal_welding(contours: Tensor, samples: int) -> tuple[Tensor, Tensor]:
    """f = Φ₁⁻¹∘Φ₂ at `samples` equal steps round the circle, and the angle `(B,)` of the first step.

    Φ₁ is fixed by the first condition of eq. 3. Angles are those for Φ₂′(∞) > 0, so they turn with the shape.
    """
    contours = contours - contours.mean(1, keepdim=True)
    # Below a diameter of 1 the logarithmic kernel is positive definite.
    contours = contours / (4 * contours.abs().amax(1, keepdim=True))
    panels = contours.roll(-1, 1) - contours
    middles, lengths = contours + panels / 2, panels.abs().clamp_min(1e-6)
    outer, inner = (2 * math.pi * harmonic_measures(middles, lengths, deep_point(middles, panels))).unbind(1)

    arc_weights = (lengths + lengths.roll(1, 1)) / (2 * lengths.sum(1, keepdim=True))
    on_circle = centre_on_circle(cis(inner.cumsum(1) - inner), arc_weights)
    # The offset keeps a step that rounds to just below 0 from wrapping to 2π.
    steps = ((on_circle.roll(-1, 1) * on_circle.conj()).angle() + 0.5) % (2 * math.pi) - 0.5
    first_angle = (middles * outer * cis(outer / 2 - outer.cumsum(1))).sum(1).angle()
    return cis(walk(on_circle.angle(), steps, outer, samples)), first_angle


def cis(angle: Tensor) -> Tensor:
    """e^{i·angle}."""
    return torch.complex(angle.cos(), angle.sin())


def squared_modulus(z: Tensor) -> Tensor:
    return (z * z.conj()).real


def harmonic_measures(middles: Tensor, lengths: Tensor, centre: Tensor) -> Tensor:
    """Each panel's harmonic measure `(B, 2, N)`, seen from ∞ and from `centre` (Symm's equation)."""
    x, y = middles.real.contiguous(), middles.imag.contiguous()
    across, down = x[:, :, None] - x[:, None], y[:, :, None] - y[:, None]
    # Panels that nearly touch are kept a quarter of a panel apart, or their rows would be equal.
    nearest = (lengths.amin(1) / 4).square()
    kernel = torch.addcmul(across * across, down, down).clamp_min(nearest[:, None, None]).log()
    kernel.diagonal(dim1=1, dim2=2).copy_(2 * (lengths / (2 * math.pi)).log())
    potentials = torch.stack(
        [-torch.ones_like(x), squared_modulus(middles - centre).clamp_min(1e-12).log()], 2
    )
    # One by one: after `torch.set_num_threads`, MKL fails on batches of matrices above 150².
    solved = [torch.linalg.solve_ex(*system).result for system in zip(kernel.mT, potentials, strict=True)]
    outer, inner = torch.stack(solved).unbind(2)
    outer = outer / outer.sum(1, keepdim=True)
    inner = inner + outer * (1 - inner.sum(1, keepdim=True))
    # Deep in a fjord or a spike the measure is below the error, and may come out negative.
    measures = torch.stack([outer, inner], 1).clamp_min(1e-7)
    return measures / measures.sum(2, keepdim=True)


def deep_point(middles: Tensor, panels: Tensor) -> Tensor:
    """The centre `(B, 1)` of an inscribed circle that is both large and near the middle of the shape."""
    stride = max(middles.shape[1] // CENTRE_CANDIDATES, 1)
    feet, normals = middles[:, ::stride], 1j * panels[:, ::stride].sgn()
    chords = middles[:, None] - feet[..., None]
    # The circle that touches at the foot and passes through a chord's end has curvature 2 n·c / |c|².
    curvatures = 2 * (chords * normals[..., None].conj()).real / squared_modulus(chords).clamp_min(1e-12)
    radii = 1 / curvatures.amax(2).clamp_min(1)
    centres = feet + radii * normals
    merit = radii / (squared_modulus(centres) + squared_modulus(middles).mean(1, keepdim=True))
    # The slight tilt keeps a symmetric shape from hopping between equal candidates.
    tilt = torch.linspace(1, 1.01, merit.shape[1], device=merit.device)
    return centres.gather(1, (merit * tilt).argmax(1, keepdim=True))


def centre_on_circle(points: Tensor, weights: Tensor) -> Tensor:
    """Move points of the unit circle by the Möbius map that makes their weighted mean 0 (eq. 3)."""
    with torch.no_grad():
        centre = torch.zeros_like(points[:, :1])
        for _ in range(NEWTON_STEPS):
            step = _newton_step(_mobius(points, centre), weights)
            centre = _mobius(step, -centre)
            if step.abs().max() < 1e-3:
                break
    # One step from the solution carries its whole derivative.
    points = _mobius(points, centre)
    return _mobius(points, _newton_step(points, weights))


def _mobius(z: Tensor, centre: Tensor) -> Tensor:
    return (z - centre) / (1 - centre.conj() * z)


def _newton_step(points: Tensor, weights: Tensor) -> Tensor:
    """Solves mean(z − a + āz²) = 0 for a, shortened to stay well inside the disc."""
    weighted = weights * points
    first, second = weighted.sum(1, keepdim=True), (weighted * points).sum(1, keepdim=True)
    step = (first + first.conj() * second) / (1 - squared_modulus(second)).clamp_min(1e-3)
    return step / (1 + 4 * squared_modulus(step)).sqrt()


def weld(outer: Tensor, inner: Tensor) -> Tensor:
    """The contour `(..., N)` of the welding that takes outer angles to inner ones, given as their steps.

    Its points G extend outwards as z + O(1/z) and inwards holomorphically. With the Hilbert transforms
    in the two angles, that is G − (i/2)(H_inner − H_outer)G = e^{iθ}, whose kernel is smooth.
    """
    kernel = _hilbert_matrix(inner) - _hilbert_matrix(outer)
    system = torch.diag_embed(1 + 0.5j * kernel.sum(-1)) - 0.5j * kernel
    return torch.linalg.solve(system, cis(outer.cumsum(-1) - outer / 2))


def _hilbert_matrix(steps: Tensor) -> Tensor:
    angles = steps.cumsum(-1) - steps / 2
    matrix = steps[..., None, :] / (2 * math.pi * ((angles[..., None] - angles[..., None, :]) / 2).tan())
    matrix.diagonal(dim1=-2, dim2=-1).zero_()
    return matrix
