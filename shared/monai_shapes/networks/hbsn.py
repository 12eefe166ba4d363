"""The harmonic Beltrami signature network of Lin and Lui."""

from collections.abc import Sequence
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..errors import InputError
from ..geometry.disc import limit_modulus, sample_image, to_image
from ..geometry.signature import at_least_float32
from .hbsn_parts import Backbone, PostSTN, PreSTN, sharp_view, whole_image

WEIGHTS = Path(__file__).with_name("hbsn.pt")
LARGEST_SIDE = 512


class HBSN(nn.Module):
    """Masks `(B, 1, H, W)` in [0, 1] to signatures `(B, 2, 128, 128)`.

    `pretrained` is True for the package's weights, a file of them, or False; with weights, the network starts
    in eval mode. `down` and `up` are the widths of Table 1, `pre_stn` and `post_stn` the switches of Table 2.
    The backbone sees `view_size`² pixels. If `guided`, each STN corrects a pose found in closed form; if not,
    it starts from the identity. The paper has `view_size=256, guided=False`.
    """

    def __init__(
        self,
        pretrained: bool | str = True,
        *,
        down: Sequence[int] = (8, 8, 16, 32, 64, 128),
        up: Sequence[int] = (128, 64, 32, 16, 8),
        pre_stn: bool = True,
        post_stn: bool = True,
        view_size: int = 128,
        guided: bool = True,
    ) -> None:
        super().__init__()
        self.view_size = view_size
        self.pre_stn = PreSTN(guided=guided) if pre_stn else None
        self.backbone = Backbone(down, up)
        self.post_stn = PostSTN(guided=guided) if post_stn else None
        # Weights would load under other values of these two, and give wrong answers.
        self.register_buffer("trained_with", torch.tensor([view_size, guided]))
        self.register_load_state_dict_pre_hook(_check_trained_with)
        self.to(memory_format=torch.channels_last)
        if pretrained:
            self._load(WEIGHTS if pretrained is True else Path(pretrained))

    def _load(self, path: Path) -> None:
        try:
            self.load_state_dict(torch.load(path, map_location="cpu", weights_only=True))
        except Exception as error:
            raise InputError(
                f"{path} does not hold weights for an HBSN with these options ({str(error)[:200]}). "
                "Use the options it was trained with, or `pretrained=False`."
            ) from error
        self.eval()

    def forward(self, masks: Tensor) -> Tensor:
        return self.normalise(self.field(masks)[0])

    def field(self, masks: Tensor) -> tuple[Tensor, Tensor]:
        """B′ of section 4.2, as an image, and the angle `(B,)` by which the pre-STN turned the shape."""
        if masks.ndim != 4 or masks.shape[1] != 1:
            raise InputError(f"Masks must be (B, 1, H, W), not {tuple(masks.shape)}.")
        masks = at_least_float32(masks).to(self.backbone.head.weight.dtype)
        if (factor := max(masks.shape[2:]) // LARGEST_SIDE) > 1:
            masks = F.avg_pool2d(masks, factor, ceil_mode=True)
        # Half precision cannot hold the moments, and has no complex numbers.
        with torch.autocast(masks.device.type, enabled=False):
            if self.pre_stn is None:
                view, turn = (
                    sharp_view(masks, *whole_image(masks), self.view_size),
                    masks.new_zeros(len(masks)),
                )
            else:
                view, turn = self.pre_stn(masks, self.view_size)
        return at_least_float32(self.backbone(view)), turn

    def normalise(self, field: Tensor) -> Tensor:
        """The post-STN and the disc mask."""
        with torch.autocast(field.device.type, enabled=False):
            turn = None if self.post_stn is None else self.post_stn(field)
            return to_image(limit_modulus(sample_image(field, "pixels", turn)))


def _check_trained_with(network: nn.Module, state: dict[str, Tensor], prefix: str, *_: object) -> None:
    saved = state.get(f"{prefix}trained_with")
    if saved is not None and saved.tolist() != network.get_buffer("trained_with").tolist():
        raise InputError(f"The weights were trained with view_size={saved[0]} and guided={bool(saved[1])}")
