"""Moving a contour's points by what lies around them."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..decoder import conv_block


def crop_patches(features: Tensor, points: Tensor, *, side: float, samples: int) -> Tensor:
    """Shape-guided cropping: `samples`² bilinear samples of `(B, C, H, W)` around `points` `(B, N, 2)`.

    Points and `side` are fractions of the image, which is zero outside. Gives `(B, N, C · samples²)`.
    """
    steps = ((torch.arange(samples, device=points.device) + 0.5) / samples - 0.5) * side
    box = torch.cartesian_prod(steps, steps).flip(1)
    patches = F.grid_sample(features.float(), 2 * (points[:, :, None] + box) - 1, align_corners=False)
    return patches.transpose(1, 2).flatten(2)


def offset_head(width: int) -> nn.Sequential:
    """Starts at "do not move"."""
    last = nn.Linear(width // 2, 2)
    nn.init.zeros_(last.weight)
    nn.init.zeros_(last.bias)
    return nn.Sequential(nn.Linear(width, width // 2), nn.ReLU(), last)


class LongRangeRefinement(nn.Module):
    """Cropping and the LRM: Lᵗ = Lᵗ⁻¹ + side × (offset₁ + offset₂), on contours `(B, S, P, 2)`.

    A point's own patch gives offset₁, and a transformer over its contour's patches gives offset₂. The paper's
    n × n convolution of an n × n patch is a linear layer. With `sees_mask`, patches hold the mask too.
    """

    def __init__(
        self,
        in_channels: int,
        *,
        structures: int,
        points: int,
        side: float,
        samples: int,
        channels: int,
        width: int,
        layers: int,
        sees_mask: bool,
    ) -> None:
        super().__init__()
        self.side, self.samples, self.sees_mask = side, samples, sees_mask
        patch_size = (channels + sees_mask) * samples**2
        self.reduce = conv_block(in_channels, channels, 1)
        self.local = nn.Sequential(nn.Linear(patch_size, width), nn.ReLU(), offset_head(width))
        self.tokens = nn.Linear(patch_size, width)
        self.positions = nn.Parameter(0.02 * torch.randn(structures, points, width))
        self.transformer = nn.Sequential(*(self._attention(width) for _ in range(layers)))
        self.long_range = nn.Sequential(nn.LayerNorm(width), offset_head(width))

    def forward(self, contours: Tensor, features: Tensor, masks: Tensor) -> Tensor:
        patches = self._crop(self.reduce(features), contours.flatten(1, 2)).view(*contours.shape[:3], -1)
        if self.sees_mask:
            own_mask = self._crop(masks.flatten(0, 1)[:, None], contours.flatten(0, 1))
            patches = torch.cat([patches, 8 * own_mask.view(*contours.shape[:3], -1) - 4], -1)
        tokens = self.transformer((self.tokens(patches) + self.positions).flatten(0, 1))
        offsets = self.local(patches) + self.long_range(tokens).view_as(contours)
        return contours + self.side * offsets.float()

    def _crop(self, features: Tensor, points: Tensor) -> Tensor:
        return crop_patches(features, points, side=self.side, samples=self.samples)

    @staticmethod
    def _attention(width: int) -> nn.Module:
        return nn.TransformerEncoderLayer(
            width, width // 8, 4 * width, 0.0, batch_first=True, norm_first=True
        )
