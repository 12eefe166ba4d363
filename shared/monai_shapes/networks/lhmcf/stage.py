"""One step of the learned flow: the body of the paper's algorithm 1."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...geometry.level_sets import curvature, hyperbolic_step, masked_means, slope, squared_distances
from .denoiser import MaskDenoiser
from .region_means import MeanEvolution, Memory


class FlowState(NamedTuple):
    """The level sets and their velocity, both `(B, S, h, w)`, and the memory of the region means."""

    phi: Tensor
    velocity: Tensor
    memory: Memory


class Stage(nn.Module):
    """Moves a `FlowState` by one time step. A `denoiser` or `mean_evolution` of None is left out."""

    def __init__(
        self,
        structures: int,
        *,
        features: int,
        denoiser: MaskDenoiser | None,
        mean_evolution: MeanEvolution | None,
        hyperbolic: bool,
        damping: float | None,
        max_time_step: float,
    ) -> None:
        super().__init__()
        self.denoiser = denoiser
        self.mean_evolution = mean_evolution
        self.hyperbolic = hyperbolic
        self.fixed_damping = damping if hyperbolic else 1.0
        self.max_time_step = max_time_step
        self.mu = nn.Sequential(nn.Conv2d(features, structures, 1), nn.Sigmoid())
        learned = {
            "beta": self.fixed_damping is None,
            "lambda1": True,
            "lambda2": True,
            "alpha": bool(denoiser),
        }
        self.latents = nn.ParameterDict({name: torch.zeros(()) for name in learned if learned[name]})
        self.latent_time_step = nn.Parameter(torch.tensor(-1.0))

    def coefficients(self) -> dict[str, Tensor]:
        """β, λ₁, λ₂ and α, which are positive, Δt, which is below its bound, and the gate."""
        values = {name: F.softplus(latent) for name, latent in self.latents.items()}
        values["dt"] = self.max_time_step * self.latent_time_step.sigmoid()
        if self.fixed_damping is not None:
            values["beta"] = torch.full_like(values["dt"], self.fixed_damping)
        if self.mean_evolution is not None:
            values["gate"] = self.mean_evolution.gate
        return values

    def forward(self, state: FlowState, logits: Tensor, features: Tensor) -> FlowState:
        """`logits` are those of H(φ), and `features` is Z."""
        phi, velocity, memory = state
        theta = self.coefficients()
        inside, outside = (
            masked_means(features, logits.sigmoid()),
            masked_means(features, (-logits).sigmoid()),
        )
        if self.mean_evolution is not None:
            inside, outside, memory = self.mean_evolution(inside, outside, memory)

        # The force of eq. 12.
        acceleration = (
            self.mu(features) * curvature(phi)
            - theta["lambda1"] * squared_distances(features, inside)
            + theta["lambda2"] * squared_distances(features, outside)
        )
        if self.denoiser is not None:
            acceleration = acceleration + theta["alpha"] * self.denoiser(logits, features)
        force = slope(phi) * acceleration

        if not self.hyperbolic:
            return FlowState(phi + theta["dt"] * force, force, memory)
        phi, velocity = hyperbolic_step(phi, velocity, force, damping=theta["beta"], time_step=theta["dt"])
        return FlowState(phi, velocity, memory)
