"""The deep prior R(φ)."""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn

GUIDE_CHANNELS = 8
GROUPS = 4


class MaskDenoiser(nn.Module):
    """R = σ(logit u + CNN(u, Z)) − u, the change that five 3×3 layers would make to the masks u = H(φ).

    It sees all structures at once, so each can give way to its neighbours. The hidden layers are dilated
    by 1, `dilation`, `dilation`² and `dilation`³: at 2, it sees 33 cells across in place of 11.
    """

    def __init__(self, structures: int, *, features: int, width: int, dilation: int) -> None:
        super().__init__()
        self.guide = nn.Conv2d(features, GUIDE_CHANNELS, 1)
        hidden = (
            nn.Sequential(
                nn.Conv2d(before, after, 3, padding=dilation**depth, dilation=dilation**depth),
                nn.GroupNorm(math.gcd(GROUPS, after), after),
                nn.ReLU(inplace=True),
            )
            for depth, (before, after) in enumerate(pairwise([structures + GUIDE_CHANNELS] + 4 * [width]))
        )
        self.layers = nn.Sequential(*hidden, nn.Conv2d(width, structures, 3, padding=1))

    def forward(self, logits: Tensor, features: Tensor) -> Tensor:
        masks = logits.sigmoid()
        residual = self.layers(torch.cat([masks, self.guide(features)], dim=1))
        return (logits + residual).sigmoid() - masks
