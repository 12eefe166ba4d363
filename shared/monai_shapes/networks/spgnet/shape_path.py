"""The encoder of the shape-prior path, and the module through which both paths exchange features."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ..decoder import conv_block, resize_like

KERNEL_SIZES = (7, 7, 5, 5)
GATE_REDUCTION = 16


def shape_block(in_channels: int, out_channels: int, kernel_size: int) -> nn.Sequential:
    """A spatially separable convolution, then one of stride 2."""
    return nn.Sequential(
        nn.Conv2d(in_channels, out_channels, (kernel_size, 1), padding=(kernel_size // 2, 0), bias=False),
        nn.Conv2d(out_channels, out_channels, (1, kernel_size), padding=(0, kernel_size // 2), bias=False),
        nn.BatchNorm2d(out_channels),
        nn.ReLU(inplace=True),
        nn.Conv2d(out_channels, out_channels, 3, stride=2, padding=1, bias=False),
        nn.BatchNorm2d(out_channels),
        nn.ReLU(inplace=True),
    )


def bottleneck(channels: int, kernel_size: int) -> nn.Sequential:
    """Its output starts at zero, so that a pretrained encoder starts undisturbed."""
    widen = nn.Conv2d(channels // 2, channels, kernel_size, padding=kernel_size // 2, bias=False)
    nn.init.zeros_(widen.weight)
    return nn.Sequential(conv_block(channels, channels // 2, kernel_size), widen)


class DualPathCollaboration(nn.Module):
    """The DCM: the residual for both paths, from their features under a spatial and a channel gate."""

    def __init__(self, channels: int, *, bottleneck_kernel: int) -> None:
        super().__init__()
        hidden = max(channels // GATE_REDUCTION, 4)
        self.merge = conv_block(2 * channels, channels)
        self.spatial = bottleneck(channels, bottleneck_kernel)
        self.channel = bottleneck(channels, bottleneck_kernel)
        self.gate = nn.Sequential(nn.Conv2d(channels, hidden, 1), nn.ReLU(), nn.Conv2d(hidden, channels, 1))

    def forward(self, features: Tensor, shape_features: Tensor) -> Tensor:
        merged = self.merge(torch.cat([features, resize_like(shape_features, features)], 1))
        spatial_gate = merged.mean(1, keepdim=True).sigmoid()
        channel_gate = self.gate(merged.mean((2, 3), keepdim=True)).sigmoid()
        return spatial_gate * self.spatial(merged) + channel_gate * self.channel(merged)


class ShapeLevel(nn.Module):
    """One level of the shape encoder with its DCM. Maps both paths' features to their next values."""

    def __init__(self, in_channels: int, channels: int, *, kernel_size: int, bottleneck_kernel: int) -> None:
        super().__init__()
        self.block = shape_block(in_channels, channels, kernel_size)
        self.collaboration = DualPathCollaboration(channels, bottleneck_kernel=bottleneck_kernel)

    def forward(self, features: Tensor, shape_features: Tensor) -> tuple[Tensor, Tensor]:
        shape_features = self.block(shape_features)
        residual = self.collaboration(features, shape_features)
        return features + residual, shape_features + resize_like(residual, shape_features)


def shape_levels(in_channels: int, widths: Sequence[int], *, bottleneck_kernel: int) -> list[ShapeLevel]:
    return [
        ShapeLevel(before, width, kernel_size=kernel_size, bottleneck_kernel=bottleneck_kernel)
        for before, width, kernel_size in zip([in_channels, *widths[:-1]], widths, KERNEL_SIZES, strict=True)
    ]
