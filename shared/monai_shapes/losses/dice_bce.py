"""The usual segmentation loss, for structures that may overlap."""

import torch.nn.functional as F
from torch import Tensor, nn


def soft_dice_loss(probabilities: Tensor, target: Tensor) -> Tensor:
    """1 − (2|p·t| + 1) / (|p| + |t| + 1), averaged over images and structures, on `(B, S, H, W)`."""
    overlap = (probabilities * target).sum((2, 3))
    total = probabilities.sum((2, 3)) + target.sum((2, 3))
    return 1 - ((2 * overlap + 1) / (total + 1)).mean()


class DiceBCELoss(nn.Module):
    """Soft Dice plus binary cross-entropy on logits. MONAI's `DiceCELoss` makes channels compete."""

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return soft_dice_loss(input.sigmoid(), target) + F.binary_cross_entropy_with_logits(input, target)
