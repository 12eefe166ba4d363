"""The optimiser that trains HBSN in minutes."""

import math
from collections.abc import Iterable

import torch
from torch import Tensor


def orthogonalise(update: Tensor) -> Tensor:
    """Bring the singular values of the flattened filters near 1, by five Newton-Schulz steps."""
    matrix = update.flatten(1) / (update.norm() + 1e-12)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = 3.4445 * matrix + (2.0315 * gram @ gram - 4.775 * gram) @ matrix
    return matrix.view(update.shape)


class FilterMuon(torch.optim.AdamW):
    """Muon for hidden convolutions, and AdamW for the rest or, without `muon`, for all.

    `torch.optim.Muon` takes only matrices, and computes in bfloat16, which many processors emulate.
    """

    def __init__(
        self, params: Iterable[Tensor], *, lr: float, weight_decay: float, muon: bool = True
    ) -> None:
        super().__init__(params, lr=lr, weight_decay=weight_decay, fused=True)
        self.muon = muon

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups if self.muon else []:
            for weight in group["params"]:
                if weight.grad is not None and weight.ndim == 4 and min(weight.shape[:2]) > 2:
                    weight.mul_(1 - group["lr"] * group["weight_decay"])
                    weight.sub_(self._direction(weight, weight.grad), alpha=group["lr"])
                    weight.grad = None
        super().step()

    def _direction(self, weight: Tensor, gradient: Tensor) -> Tensor:
        """Orthogonalised Nesterov momentum, at the size of a typical AdamW step."""
        state = self.state[weight]
        if not state:
            # AdamW looks for a step count when it loads a checkpoint.
            state.update(step=torch.zeros(()), momentum=torch.zeros_like(weight))
        state["momentum"].lerp_(gradient, 0.1)
        return 0.2 * math.sqrt(weight[0].numel()) * orthogonalise(gradient.lerp(state["momentum"], 0.9))
