"""The segmentation path, as five encoder stages that can be run one at a time, and a decoder."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from ..decoder import PyramidDecoder, decoder_widths, double_block, resize_like
from ..encoder import PyramidEncoder

Stage = Callable[[Tensor], Tensor]


class UNetPath(nn.Module):
    """The paper's U-Net, at strides 1 to 16."""

    def __init__(self, *, in_channels: int, widths: Sequence[int]) -> None:
        super().__init__()
        self.width, self.channels = widths[0], list(widths)
        self.down = nn.ModuleList([double_block(in_channels, widths[0])])
        self.down.extend(nn.Sequential(nn.MaxPool2d(2), double_block(*pair)) for pair in pairwise(widths))
        self.up = nn.ModuleList(double_block(fine + coarse, fine) for fine, coarse in pairwise(widths))

    def stages(self) -> list[Stage]:
        return list(self.down)

    def decode(self, image: Tensor, features: list[Tensor]) -> Tensor:
        *skips, merged = features
        for skip, block in reversed(list(zip(skips, self.up, strict=True))):
            merged = block(torch.cat([skip, resize_like(merged, skip)], 1))
        return merged


class PretrainedPath(nn.Module):
    """A timm EfficientNet at strides 2 to 32, and a narrow decoder over its last `len(widths)` levels."""

    def __init__(
        self,
        name: str,
        *,
        in_channels: int,
        widths: Sequence[int],
        pretrained: bool | str,
        full_resolution: bool,
    ) -> None:
        super().__init__()
        strides = [1] if full_resolution else []
        self.encoder = PyramidEncoder(
            name, in_channels=in_channels, pretrained=pretrained, stem_strides=strides
        )
        self.channels = self.encoder.channels[len(strides) :]
        widths = [*decoder_widths(widths, True), widths[-1]] if full_resolution else widths
        self.width, self.decoded_levels = widths[0], len(widths)
        self.decoder = PyramidDecoder(self.encoder.channels[-len(widths) :], widths)

    def stages(self) -> list[Stage]:
        model = self.encoder.stages
        ends = [0, *model.feature_info.get("stage")]
        first, *others = (model.blocks[start:end] for start, end in pairwise(ends))
        return [lambda image: first(self._stem(image)), *others]

    def decode(self, image: Tensor, features: list[Tensor]) -> Tensor:
        return self.decoder([*self.encoder.stem_levels(image), *features][-self.decoded_levels :])

    def _stem(self, image: Tensor) -> Tensor:
        model = self.encoder.stages
        return model.bn1(model.conv_stem((image - self.encoder.mean) / self.encoder.std))
