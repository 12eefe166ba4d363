"""The two segmenters to which the HBSN paper adds its loss."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torchvision.models.segmentation.deeplabv3 import ASPP

from ..errors import InputError
from .decoder import LogitHead, conv_block, decoder_widths, double_block, resize_like
from .encoder import Encoder, make_encoder
from .hbsn_parts import PlainEncoder
from .segmenter import Segmenter
from .timm_models import EncoderName


class HBSNUNet(Segmenter):
    """A U-Net or a DeepLabV3, as `architecture` says, on a timm `encoder`.

    `widths` are the U-Net decoder's, finest first; it stops at the encoder level that they reach. Without an
    encoder it is the original U-Net, which has no ImageNet weights. DeepLabV3's head has the last width,
    and works at an `output_stride` of 8 or 16. `full_resolution` carries the U-Net on to single pixels.
    """

    def __init__(
        self,
        *,
        in_channels: int,
        out_channels: int,
        pretrained: bool | str = True,
        architecture: str = "unet",
        encoder: EncoderName | None = "efficientnet_b0.ra_in1k",
        widths: Sequence[int] = (24, 32, 64),
        output_stride: int = 16,
        full_resolution: bool = False,
    ) -> None:
        super().__init__()
        self.encoder: Encoder | PlainEncoder
        self.decoder: UNetDecoder | AtrousDecoder
        inputs: dict[str, Any] = {"in_channels": in_channels, "pretrained": pretrained}
        if architecture == "unet" and encoder:
            self.encoder = make_encoder(
                encoder, levels=len(widths) + 1, full_resolution=full_resolution, **inputs
            )
            self.decoder = UNetDecoder(self.encoder.channels, decoder_widths(widths, full_resolution))
        elif architecture == "unet":
            self.encoder = PlainEncoder(in_channels, [*widths, 2 * widths[-1]])
            self.decoder = UNetDecoder(self.encoder.channels, widths)
        elif architecture == "deeplabv3" and encoder:
            self.encoder = make_encoder(encoder, levels=1, output_stride=output_stride, **inputs)
            self.decoder = AtrousDecoder(self.encoder.channels[-1], widths[-1], output_stride)
        else:
            raise InputError(f"`architecture` is unet, or deeplabv3 with an `encoder`, not {architecture!r}.")
        self.head = LogitHead(self.decoder.width, out_channels)

    def forward(self, image: Tensor) -> Tensor:
        return resize_like(self.head(self.decoder(self.encoder(image))), image)


class UNetDecoder(nn.Module):
    """At each level: narrow, enlarge, join the encoder's features, and convolve twice."""

    def __init__(self, channels: Sequence[int], widths: Sequence[int]) -> None:
        super().__init__()
        self.width = widths[0]
        incoming = [*widths[1:], channels[-1]]
        self.narrowing = nn.ModuleList(conv_block(i, w, 1) for i, w in zip(incoming, widths, strict=True))
        self.blocks = nn.ModuleList(
            double_block(c + w, w) for c, w in zip(channels[:-1], widths, strict=True)
        )

    def forward(self, features: Sequence[Tensor]) -> Tensor:
        *skips, merged = features
        for skip, narrow, block in reversed(list(zip(skips, self.narrowing, self.blocks, strict=True))):
            merged = block(torch.cat([resize_like(narrow(merged), skip), skip], 1))
        return merged


class AtrousDecoder(nn.Module):
    """DeepLabV3's head, whose atrous filters reach 96, 192 and 288 pixels."""

    def __init__(self, channels: int, width: int, stride: int) -> None:
        super().__init__()
        self.width = width
        rates = [reach // stride for reach in (96, 192, 288)]
        self.layers = nn.Sequential(ASPP(channels, rates, width), conv_block(width, width))

    def forward(self, features: Sequence[Tensor]) -> Tensor:
        return self.layers(features[-1])
