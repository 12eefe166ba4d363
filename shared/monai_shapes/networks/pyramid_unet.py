"""The default network."""

from collections.abc import Sequence

from torch import Tensor

from .decoder import LogitHead, PyramidDecoder, resize_like
from .encoder import Encoder
from .segmenter import Segmenter


class PyramidUNet(Segmenter):
    """A timm encoder and a narrow decoder over its last `len(widths)` levels."""

    def __init__(
        self,
        *,
        in_channels: int,
        out_channels: int,
        pretrained: bool | str = True,
        encoder: str = "efficientnet_b0.ra_in1k",
        widths: Sequence[int] = (24, 32, 64, 64),
    ) -> None:
        super().__init__()
        levels = tuple(range(-len(widths), 0))
        self.encoder = Encoder(encoder, in_channels=in_channels, pretrained=pretrained, out_indices=levels)
        self.decoder = PyramidDecoder(self.encoder.channels, widths)
        self.head = LogitHead(widths[0], out_channels)

    def forward(self, image: Tensor) -> Tensor:
        return resize_like(self.head(self.decoder(self.encoder(image))), image)
