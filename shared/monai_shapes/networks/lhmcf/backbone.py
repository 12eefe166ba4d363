"""The feature space Z in which LHMCF-Net measures regions."""

from collections.abc import Sequence

import torch.nn.functional as F
from torch import Tensor, nn

from ...errors import InputError
from ..decoder import PyramidDecoder, decoder_widths
from ..encoder import PyramidEncoder, make_encoder
from ..timm_models import EncoderName


def dilate(resnet_layers: Sequence[nn.Module]) -> None:
    """Trade the strides of consecutive ResNet layers for dilation: the same filters, at every position."""
    rate = 1
    for convolution in nn.ModuleList(resnet_layers).modules():
        if isinstance(convolution, nn.Conv2d):
            if convolution.kernel_size == (3, 3):
                convolution.dilation = convolution.padding = (rate, rate)
                rate *= convolution.stride[0]
            convolution.stride = (1, 1)


class Backbone(nn.Module):
    """Maps images to float32 features of length 1.

    With `widths`, a decoder merges the encoder's last `len(widths)` levels. With none, as in the paper, the
    encoder is a ResNet that ends after its third layer and is dilated to stride 4.
    """

    def __init__(
        self,
        encoder: EncoderName,
        *,
        in_channels: int,
        pretrained: bool | str,
        widths: Sequence[int],
        features: int,
        full_resolution: bool,
    ) -> None:
        super().__init__()
        if not widths and not str(encoder).startswith("resnet"):
            raise InputError(f"Only a ResNet can do without a decoder. Give `widths` for {encoder!r}.")
        if widths:
            self.encoder = make_encoder(
                encoder,
                in_channels=in_channels,
                pretrained=pretrained,
                levels=len(widths),
                full_resolution=full_resolution,
            )
            widths = decoder_widths(widths, full_resolution)
        else:
            self.encoder = PyramidEncoder(
                encoder, in_channels=in_channels, pretrained=pretrained, out_indices=(3,)
            )
        self.decoder = PyramidDecoder(self.encoder.channels, widths) if widths else None
        if not widths:
            dilate([self.encoder.stages.layer2, self.encoder.stages.layer3])
        self.projection = nn.Conv2d((widths or self.encoder.channels)[0], features, 1)

    def forward(self, image: Tensor) -> Tensor:
        levels = self.encoder(image)
        merged = levels[0] if self.decoder is None else self.decoder(levels)
        return F.normalize(self.projection(merged).float(), dim=1)
