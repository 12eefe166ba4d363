"""The default network."""

from collections.abc import Sequence

from torch import Tensor

from .decoder import LogitHead, PyramidDecoder, decoder_widths, resize_like
from .encoder import make_encoder
from .segmenter import Segmenter
from .timm_models import EncoderName


class PyramidUNet(Segmenter):
    """A timm encoder and a narrow decoder over its last `len(widths)` levels, or down to single pixels."""

    def __init__(
        self,
        *,
        in_channels: int,
        out_channels: int,
        pretrained: bool | str = True,
        encoder: EncoderName = "efficientnet_b0.ra_in1k",
        widths: Sequence[int] = (24, 32, 64, 64),
        full_resolution: bool = False,
    ) -> None:
        super().__init__()
        self.encoder = make_encoder(
            encoder,
            in_channels=in_channels,
            pretrained=pretrained,
            levels=len(widths),
            full_resolution=full_resolution,
        )
        widths = decoder_widths(widths, full_resolution)
        self.decoder = PyramidDecoder(self.encoder.channels, widths)
        self.head = LogitHead(widths[0], out_channels)

    def forward(self, image: Tensor) -> Tensor:
        return resize_like(self.head(self.decoder(self.encoder(image))), image)
