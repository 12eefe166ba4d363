"""The flow's initial velocity."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...errors import InputError
from ...geometry.level_sets import curvature

KINDS = ("zero", "one", "sine", "curvature")


class InitialVelocity(nn.Module):
    """v⁰ of section 5.8: 0, 1, sin x · sin y with x and y in cells, or −γκ⁰ with a learned γ > 0."""

    def __init__(self, kind: str) -> None:
        super().__init__()
        if kind not in KINDS:
            raise InputError(f"`initial_velocity` is one of {', '.join(KINDS)}, not {kind!r}.")
        self.kind = kind
        if kind == "curvature":
            self.latent_gamma = nn.Parameter(torch.zeros(()))

    def coefficients(self) -> dict[str, Tensor]:
        return {"gamma": F.softplus(self.latent_gamma)} if self.kind == "curvature" else {}

    def forward(self, phi: Tensor) -> Tensor:
        if self.kind == "curvature":
            return -self.coefficients()["gamma"] * curvature(phi)
        if self.kind == "sine":
            y, x = (torch.arange(n, device=phi.device, dtype=phi.dtype) for n in phi.shape[-2:])
            return torch.outer(y.sin(), x.sin()).expand_as(phi)
        return torch.ones_like(phi) if self.kind == "one" else torch.zeros_like(phi)
