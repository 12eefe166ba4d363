"""Pretrained encoders from timm, as pyramids of feature maps."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .decoder import conv_block
from .timm_models import PLAIN_TRANSFORMERS, SWINS, EncoderName, family, timm_model

STEM_WIDTHS = {1: 12, 2: 16, 4: 24, 8: 32}  # by stride
TOKEN_STRIDE = 16


def make_encoder(
    name: EncoderName,
    *,
    in_channels: int,
    pretrained: bool | str,
    levels: int,
    full_resolution: bool = False,
    **timm_options: Any,
) -> "Encoder":
    """An encoder with its last `levels` levels; or, with `full_resolution`, one more, from stride 1 down."""
    if family(name) in SWINS:
        timm_options["strict_img_size"] = False
    options: dict[str, Any] = {"in_channels": in_channels, "pretrained": pretrained} | timm_options
    if family(name) in PLAIN_TRANSFORMERS:
        return TransformerEncoder(name, levels=levels, full_resolution=full_resolution, **options)
    if not full_resolution:
        return PyramidEncoder(name, out_indices=tuple(range(-levels, 0)), **options)
    strides = timm_model(name, pretrained=False, features_only=True, **timm_options).feature_info.reduction()
    kept = tuple(index for index, stride in enumerate(strides) if stride <= 2**levels)
    missing = [stride for stride in STEM_WIDTHS if stride < strides[0]]
    return PyramidEncoder(name, out_indices=kept, stem_strides=missing, **options)


class Encoder(nn.Module):
    """Maps images in [0, 1] to feature maps, finest first, with the widths in `channels`.

    `stages` is the timm model. `stem` is a chain of fresh convolutions, for levels finer than it has.
    """

    mean: Tensor
    std: Tensor

    def __init__(self, stages: Any, *, in_channels: int, stem_strides: Sequence[int]) -> None:
        super().__init__()
        self.stages = stages
        self.channels = [STEM_WIDTHS[stride] for stride in stem_strides]
        steps = zip(pairwise([in_channels, *self.channels]), pairwise([1, *stem_strides]), strict=True)
        self.stem = nn.ModuleList(conv_block(*widths, stride=new // old) for widths, (old, new) in steps)
        for statistic in ("mean", "std"):
            colour = torch.tensor(stages.pretrained_cfg[statistic]).view(1, -1, 1, 1)
            self.register_buffer(statistic, colour if in_channels == 3 else colour.mean(1, keepdim=True))

    def stem_levels(self, image: Tensor) -> list[Tensor]:
        levels = [image]
        for block in self.stem:
            levels.append(block(levels[-1]))
        return levels[1:]


class PyramidEncoder(Encoder):
    """A convolutional network or a Swin. `timm_options` are those of `timm.create_model`."""

    def __init__(
        self,
        name: EncoderName,
        *,
        in_channels: int,
        pretrained: bool | str,
        stem_strides: Sequence[int] = (),
        **timm_options: Any,
    ) -> None:
        stages = timm_model(
            name, features_only=True, in_chans=in_channels, pretrained=pretrained, **timm_options
        )
        super().__init__(stages, in_channels=in_channels, stem_strides=stem_strides)
        self.channels += stages.feature_info.channels()
        self.strides: list[int] = [*stem_strides, *stages.feature_info.reduction()]
        self.is_channels_last = getattr(stages, "output_fmt", None) == "NHWC"
        if stem_strides and "stage" in (last := stages.feature_info.get_dicts()[-1]):
            stages.blocks = stages.blocks[: last["stage"]]  # An EfficientNet would run its unused stages.

    def forward(self, image: Tensor) -> list[Tensor]:
        image = (image - self.mean) / self.std
        levels: list[Tensor] = self.stages(image)
        if self.is_channels_last:
            levels = [level.permute(0, 3, 1, 2) for level in levels]
        return self.stem_levels(image) + levels


class TransformerEncoder(Encoder):
    """A plain ViT, given one token for each 16 × 16 pixels. Four of its blocks make the coarsest levels."""

    def __init__(
        self,
        name: EncoderName,
        *,
        in_channels: int,
        pretrained: bool | str,
        levels: int,
        full_resolution: bool,
        **timm_options: Any,
    ) -> None:
        vit = timm_model(
            name,
            pretrained=pretrained,
            in_chans=in_channels,
            num_classes=0,
            dynamic_img_size=True,
            **timm_options,
        )
        vit.prune_intermediate_layers(1)  # Its head.
        super().__init__(vit, in_channels=in_channels, stem_strides=(1, 2, 4, 8)[not full_resolution :])
        self.taps = [max(0, len(vit.blocks) * quarter // 4 - 1) for quarter in (1, 2, 3, 4)]
        self.patch_size: int = vit.patch_embed.patch_size[0]
        self.token_stride, self.token_levels = TOKEN_STRIDE, 1 if full_resolution else 2
        self.levels = levels + full_resolution
        token_channels = [4 * vit.embed_dim // self.token_levels] * self.token_levels
        self.channels = [*self.channels, *token_channels][-self.levels :]

    def forward(self, image: Tensor) -> list[Tensor]:
        image = (image - self.mean) / self.std
        if not torch.jit.is_scripting():
            self._choose_attention(image.device)
        rows, columns = image.shape[2] // self.token_stride, image.shape[3] // self.token_stride
        resized = F.interpolate(
            image, size=[rows * self.patch_size, columns * self.patch_size], mode="bilinear"
        )
        maps = (
            torch.cat(self.tokens(resized, rows * columns), 2).transpose(1, 2).unflatten(2, (rows, columns))
        )
        return (self.stem_levels(image) + list(maps.chunk(self.token_levels, 1)))[-self.levels :]

    def freeze(self, share: float) -> None:
        """Keep the embedding and this share of the blocks as they are. That spares their backward pass."""
        self.stages.requires_grad_(False)
        for part in (self.stages.blocks[round(share * len(self.stages.blocks)) :], self.stages.norm):
            part.requires_grad_(True)

    @torch.jit.unused
    def _choose_attention(self, device: torch.device) -> None:
        """In bfloat16 on a CPU, plain matrix products beat the fused kernel: by a quarter of a step."""
        for block in self.stages.blocks:
            block.attn.fused_attn = not (device.type == "cpu" and torch.is_autocast_enabled("cpu"))

    def tokens(self, image: Tensor, count: int) -> list[Tensor]:
        """Each tapped block's normalised patch tokens `(B, count, D)`."""
        tokens = self.stages.norm_pre(self.stages._pos_embed(self.stages.patch_embed(image)))
        outputs: list[Tensor] = []
        for block in self.stages.blocks:
            tokens = block(tokens)
            outputs.append(tokens)
        return [self.stages.norm(outputs[tap][:, -count:]) for tap in self.taps]
