"""LHMCF-Net's loss."""

from collections.abc import Mapping

from torch import Tensor, nn

from ..geometry.level_sets import slope
from .dice_bce import DiceBCELoss


def eikonal_loss(phi: Tensor) -> Tensor:
    """The mean of (|∇φ| − 1)², which is 0 for a signed distance."""
    return (slope(phi) - 1).square().mean()


def total_variation(phi: Tensor) -> Tensor:
    """The mean of |∂φ/∂x| + |∂φ/∂y|, between neighbours: central differences miss a chequerboard."""
    return phi.diff(dim=-1).abs().mean() + phi.diff(dim=-2).abs().mean()


class LHMCFLoss(nn.Module):
    """Dice + BCE + ω_eik·Eikonal + ω_tv·TV (eq. 19) on φ⁰ to φᴷ, with weights 1 : 2 : … that sum to 1.

    It takes what `LHMCFNet` returns in training mode, and labels `(B, S, H, W)`.
    """

    def __init__(
        self, *, eikonal_weight: float = 0.1, variation_weight: float = 0.01, batch: bool = False
    ) -> None:
        super().__init__()
        self.mask_loss = DiceBCELoss(batch=batch)
        self.eikonal_weight = eikonal_weight
        self.variation_weight = variation_weight

    def stage_loss(self, logits: Tensor, phi: Tensor, label: Tensor) -> Tensor:
        regularity = self.eikonal_weight * eikonal_loss(phi) + self.variation_weight * total_variation(phi)
        return self.mask_loss(logits, label) + regularity

    def forward(self, outputs: Mapping[str, Tensor], label: Tensor) -> Tensor:
        stages = zip(outputs["stage_logits"].unbind(1), outputs["level_sets"].unbind(1), strict=True)
        losses = [self.stage_loss(logits, phi, label) for logits, phi in stages]
        weights = range(1, len(losses) + 1)
        return sum(w * loss for w, loss in zip(weights, losses, strict=True)) / label.new_tensor(sum(weights))
