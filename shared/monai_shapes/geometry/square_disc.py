"""The conformal map f of the square (−1, 1)² onto the unit disc, and its inverse."""

import functools

import numpy as np
import torch
from scipy import special
from torch import Tensor

M = 0.5
K = float(special.ellipk(M))
OMEGA = np.exp(0.25j * np.pi)


def jacobi_sd(u: np.ndarray) -> np.ndarray:
    s, c, d, _ = special.ellipj(u.real, M)
    s1, c1, d1, _ = special.ellipj(u.imag, M)
    return (s * d1 + 1j * c * d * s1 * c1) / (d * c1 * d1 - 1j * M * s * c * s1)


def square_to_disc(z: Tensor) -> Tensor:
    w = jacobi_sd(OMEGA * K / np.sqrt(2) * z.numpy(force=True)) / (np.sqrt(2) * OMEGA)
    return torch.as_tensor(w).to(z)


def disc_to_square(w: Tensor) -> Tensor:
    t = (1 - (1 + w.square().square()).sqrt()) / 2
    return 2 / K * w * sum(weight / (1 - node * t) for node, weight in _quadrature(4))


@functools.cache
def _quadrature(count: int) -> list[tuple[float, float]]:
    nodes, weights = special.roots_jacobi(count, -0.25, -0.5)
    return list(zip(((nodes + 1) / 2).tolist(), (weights / weights.sum()).tolist(), strict=True))
