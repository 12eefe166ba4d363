"""The usual segmentation loss, for structures that may overlap. A label below 0 is ignored."""

import torch
import torch.nn.functional as F
from monai.losses import DiceLoss
from torch import Tensor, nn

SURELY_BACKGROUND = -100.0


def without_ignored(logits: Tensor, label: Tensor) -> tuple[Tensor, Tensor]:
    """Both as background wherever the label is ignored, which costs nothing and gives no gradient."""
    return logits.masked_fill(label < 0, SURELY_BACKGROUND), label.clamp(min=0)


def whole_outlines(label: Tensor) -> Tensor:
    """The label, with every mask emptied that touches an ignored pixel: its outline is not known."""
    if not (ignored := label < 0).any():
        return label
    beside = F.max_pool2d(ignored.float(), 3, stride=1, padding=1) * label.clamp(min=0)
    return torch.where(beside.amax((2, 3), keepdim=True) > 0, 0, label.clamp(min=0))


class DiceBCELoss(nn.Module):
    """Soft Dice plus binary cross-entropy on logits. MONAI's `DiceCELoss` makes channels compete.

    `batch` pools Dice over the batch, which suits tiles: many of them are empty.
    """

    def __init__(self, *, batch: bool = False) -> None:
        super().__init__()
        self.dice = DiceLoss(sigmoid=True, smooth_nr=1, smooth_dr=1, batch=batch)

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        input, target = without_ignored(input, target)
        return self.dice(input, target) + F.binary_cross_entropy_with_logits(input, target)
