"""An ImageNet encoder from timm."""

from pathlib import Path
from typing import Any

import timm
import torch
from torch import Tensor, nn

from ..errors import InputError


class Encoder(nn.Module):
    """Maps images in [0, 1] to feature maps, finest first, with the widths in `channels`.

    `pretrained` is True for the model hub's weights, a local file of them, or False.
    `timm_options` are those of `timm.create_model`, such as `out_indices` and `output_stride`.
    """

    stages: Any
    mean: Tensor
    std: Tensor

    def __init__(self, name: str, *, in_channels: int, pretrained: bool | str, **timm_options: Any) -> None:
        super().__init__()
        if isinstance(pretrained, str):
            if not Path(pretrained).is_file():
                raise InputError(
                    f"{pretrained}: no such file. `pretrained` is True, False or a weights file."
                )
            timm_options["pretrained_cfg_overlay"] = {"file": pretrained}
        if not timm.is_model(name):
            raise InputError(f"timm has no encoder named {name!r}.")
        try:
            self.stages = timm.create_model(
                name, features_only=True, in_chans=in_channels, pretrained=bool(pretrained), **timm_options
            )
        except Exception as error:
            if not pretrained:
                raise
            raise InputError(
                f"The ImageNet weights of {name} could not be loaded ({type(error).__name__}). "
                "Offline, pass `--pretrained FILE` with a copy of them, or `--pretrained False`."
            ) from error
        self.channels: list[int] = self.stages.feature_info.channels()
        self.strides: list[int] = self.stages.feature_info.reduction()
        for statistic in ("mean", "std"):
            colour = torch.tensor(self.stages.pretrained_cfg[statistic]).view(1, 3, 1, 1)
            self.register_buffer(statistic, colour if in_channels == 3 else colour.mean(1, keepdim=True))

    def forward(self, image: Tensor) -> list[Tensor]:
        return self.stages((image - self.mean) / self.std)
