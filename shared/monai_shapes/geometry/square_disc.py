"""The conformal map f of the square [−1, 1]² onto the unit disc, with f(0) = 0 and f(1) = 1, and its inverse.

Both take and give real and imaginary parts apart: PyTorch's real kernels are several times as fast as
its complex ones, and the inverse runs once for every pixel of every warp.
"""

import functools

import numpy as np
import torch
from scipy import linalg, special
from torch import Tensor

M = 0.5
K = float(special.ellipk(M))
# With these `disc_to_square` is within 4e-5 and 1e-8 of the truth, rounding apart.
POLES = {torch.float32: 2, torch.float64: 5}


def square_to_disc(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """f(x + iy) = (sn Kx·dn Ky + i·dn Kx·sn Ky) / (1 + cn Kx·cn Ky).

    This equals sd(ωKz/√2)/(√2ω) with ω = exp(iπ/4), but a row of x and a column of y need only
    one elliptic function for each row and column.
    """
    (sn_x, cn_x, dn_x), (sn_y, cn_y, dn_y) = _jacobi(K * x), _jacobi(K * y)
    denominator = 1 + cn_x * cn_y
    return sn_x * dn_y / denominator, dn_x * sn_y / denominator


def disc_to_square(u: Tensor, v: Tensor) -> tuple[Tensor, Tensor]:
    """f⁻¹(w) = (2/K)·w·₂F₁(½, 1; 5/4; (1 − s)/2), with w = u + iv and s = √(1 + w⁴).

    The root holds all four corner singularities. What is left is smooth, and nearly c + Σ rⱼ/(s − pⱼ).
    """
    constant, fractions = _partial_fractions(POLES[u.dtype])
    x, half_y = _corner_root(u, v)
    real, imag = torch.full_like(x, constant), torch.zeros_like(x)
    quarter_y_squared = half_y * half_y
    for residue, pole in fractions:
        offset = x - pole
        quarter_distance = torch.addcmul(quarter_y_squared, offset, offset, value=0.25)
        real.addcdiv_(offset, quarter_distance, value=residue / 4)
        imag.addcdiv_(half_y, quarter_distance, value=-residue / 2)
    return torch.mul(u, real, out=x).addcmul_(v, imag, value=-1), real.mul_(v).addcmul_(u, imag)


def _jacobi(argument: Tensor) -> list[Tensor]:
    return [
        torch.as_tensor(value).to(argument) for value in special.ellipj(argument.numpy(force=True), M)[:3]
    ]


def _corner_root(u: Tensor, v: Tensor) -> tuple[Tensor, Tensor]:
    """Re s and ½·Im s. On the disc 1 + w⁴ has no negative real part, so the half-angle formula is stable."""
    a, b = (u * u).addcmul_(v, v, value=-1), u * v  # w² = a + 2ib
    p, q = torch.addcmul(a.new_ones(()), a, a).addcmul_(b, b, value=-4), a.mul_(b)  # 1 + w⁴ = p + 4iq
    modulus = torch.mul(p, p, out=b).addcmul_(q, q, value=16).sqrt_()
    real = p.lerp_(modulus, 0.5).clamp_(min=torch.finfo(u.dtype).eps).sqrt_()
    return real, q.div_(real)


@functools.cache
def _partial_fractions(count: int) -> tuple[float, list[list[float]]]:
    """c and the pairs rⱼ, pⱼ, fitted on the disc's rim, where an analytic function's error is largest."""
    s = np.sqrt(1 + np.exp(1j * np.pi * np.sin(np.linspace(-np.pi / 2, np.pi / 2, 400))))
    target = 2 / K * special.hyp2f1(0.5, 1, 1.25, (1 - s) / 2)
    # P/Q ≈ target is linear in the coefficients once multiplied by Q, whose constant term is 1.
    powers = np.vander(s, count + 1)
    denominator = linalg.lstsq(np.c_[-target[:, None] * powers[:, :-1], powers], target)[0][:count].real
    poles = np.roots([*denominator, 1])
    constant, *residues = linalg.lstsq(np.c_[np.ones_like(s), 1 / (s[:, None] - poles)], target)[0].real
    return float(constant), np.c_[residues, poles].tolist()
