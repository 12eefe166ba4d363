"""A narrow top-down decoder."""

from collections.abc import Sequence

import torch.nn.functional as F
from torch import Tensor, nn


def conv_block(
    in_channels: int, out_channels: int, kernel_size: int = 3, *, stride: int = 1
) -> nn.Sequential:
    """Convolution, batch norm and ReLU."""
    return nn.Sequential(
        nn.Conv2d(in_channels, out_channels, kernel_size, stride, padding=kernel_size // 2, bias=False),
        nn.BatchNorm2d(out_channels),
        nn.ReLU(inplace=True),
    )


def double_block(in_channels: int, out_channels: int) -> nn.Sequential:
    return nn.Sequential(conv_block(in_channels, out_channels), conv_block(out_channels, out_channels))


def decoder_widths(widths: Sequence[int], full_resolution: bool) -> Sequence[int]:
    """At full resolution a decoder gains two narrow levels, and gives up its coarsest."""
    return [12, 16, *widths[:-1]] if full_resolution else widths


def resize_like(features: Tensor, reference: Tensor) -> Tensor:
    return F.interpolate(features, size=reference.shape[-2:], mode="bilinear")


class LogitHead(nn.Conv2d):
    """The last 1×1 layer. It starts at "mostly background", and `gain` spares a short training growing it."""

    def __init__(self, in_channels: int, out_channels: int, *, gain: float = 4.0) -> None:
        super().__init__(in_channels, out_channels, 1)
        self.gain = gain
        nn.init.constant_(self.get_parameter("bias"), -2 / gain)

    def forward(self, input: Tensor) -> Tensor:
        return self.gain * F.conv2d(input, self.weight, self.bias)


class PyramidDecoder(nn.Module):
    """Merges an encoder's feature maps, coarse to fine, into one map of `widths[0]` channels at the finest.

    `channels` and `widths` give the encoder's and the decoder's width at each level, finest first.
    """

    def __init__(self, channels: Sequence[int], widths: Sequence[int]) -> None:
        super().__init__()
        incoming = [*widths[1:], widths[-1]]
        self.laterals = nn.ModuleList(conv_block(c, w, 1) for c, w in zip(channels, incoming, strict=True))
        self.blocks = nn.ModuleList(conv_block(i, w) for i, w in zip(incoming, widths, strict=True))

    def forward(self, features: list[Tensor]) -> Tensor:
        skips = [lateral(features[level]) for level, lateral in enumerate(self.laterals)]
        merged = skips[-1]
        for step, block in enumerate(self.blocks[::-1]):
            skip = skips.pop()
            # TorchScript cannot call a member of a slice, but finds its `forward`.
            merged = block.forward(skip + resize_like(merged, skip) if step > 0 else skip)
        return merged
