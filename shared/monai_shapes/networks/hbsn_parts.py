"""The three blocks of HBSN: the pre-STN, the backbone and the post-STN."""

from collections.abc import Sequence
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..errors import InputError
from ..geometry.disc import normalising_turn, sample_image
from ..geometry.welding import cis
from .decoder import double_block, resize_like

GLIMPSE = 48


class PlainEncoder(nn.ModuleList):
    """The contracting path of a U-Net. It gives one feature map for each of `channels`, finest first."""

    def __init__(self, in_channels: int, channels: Sequence[int]) -> None:
        super().__init__(double_block(i, o) for i, o in pairwise([in_channels, *channels]))
        self.channels = list(channels)

    def forward(self, image: Tensor) -> list[Tensor]:
        features: list[Tensor] = []
        for block in self:
            features.append(block(F.max_pool2d(features[-1], 2) if features else image))
        return features


class Backbone(nn.Module):
    """The U-Net of fig. 5. `down` and `up` are the two lists of widths in a row of Table 1."""

    def __init__(self, down: Sequence[int], up: Sequence[int]) -> None:
        super().__init__()
        if not 2 <= len(up) <= len(down) or list(up) != list(down)[::-1][: len(up)]:
            raise InputError(f"`up` must retrace `down` from its end, but they are {up} and {down}.")
        self.encoder = PlainEncoder(1, down)
        self.narrowing = nn.ModuleList(nn.Conv2d(i, i // 2, 1) for i in up[:-1])
        self.decoder = nn.ModuleList(double_block(i // 2 + o, o) for i, o in pairwise(up))
        self.head = nn.Conv2d(up[-1], 2, 1)
        for parameter in self.head.parameters():
            nn.init.zeros_(parameter)

    def forward(self, image: Tensor) -> Tensor:
        *skips, features = self.encoder(image)
        for narrow, block in zip(self.narrowing, self.decoder, strict=True):
            skip = skips.pop()
            # A 1×1 convolution commutes with bilinear resizing, and costs a quarter before it.
            features = block(torch.cat([resize_like(narrow(features), skip).relu(), skip], 1))
        return self.head(features)


def localiser(in_channels: int, parameters: int) -> nn.Sequential:
    """The network of fig. 6, from a 48² glimpse to pose parameters, which start at 0."""
    last = nn.Linear(32, parameters)
    for parameter in last.parameters():
        nn.init.zeros_(parameter)
    return nn.Sequential(
        *(nn.Conv2d(in_channels, 8, 7), nn.MaxPool2d(2, 4), nn.ReLU()),
        *(nn.Conv2d(8, 10, 5), nn.MaxPool2d(2, 4), nn.ReLU()),
        *(nn.Flatten(), nn.Linear(40, 32), nn.ReLU(), last),
    )


def sharp_view(masks: Tensor, centre: Tensor, reach: Tensor, size: int) -> Tensor:
    """Eq. 8: the masks at centre + reach·u for u in (−1, 1)², sharpened about ½.

    `centre` and `reach` are complex `(B,)`, in pixels from the image's middle.
    """
    height, width = masks.shape[2:]
    columns = torch.view_as_real(torch.stack([reach, 1j * reach, centre], 1))
    axis = (2 * torch.arange(size, device=masks.device, dtype=masks.dtype) + 1) / size - 1
    along, down, origin = (columns * columns.new_tensor([2 / width, 2 / height])).unbind(1)
    row, column = axis[:, None] * along[:, None], axis[:, None] * down[:, None] + origin[:, None]
    view = F.grid_sample(masks, row[:, None] + column[:, :, None], align_corners=False)
    return torch.sigmoid(20 * (view - 0.5))


def whole_image(masks: Tensor) -> tuple[Tensor, Tensor]:
    """The centre and reach of a view that holds all of each image."""
    zero = torch.view_as_complex(masks.new_zeros(len(masks), 2))
    return zero, zero + max(masks.shape[2:]) / 2


def around_shape(masks: Tensor) -> tuple[Tensor, Tensor]:
    """The centre and reach of a view about each shape's centroid, twice its fourth-moment radius wide."""
    mass = (2 * masks[:, 0] - 1).relu()
    mass = mass / mass.sum((1, 2), keepdim=True).clamp_min(1)
    y, x = (torch.arange(side).to(masks) - (side - 1) / 2 for side in mass.shape[1:])
    by_column, by_row = mass.sum(1), mass.sum(2)
    centre_x, centre_y = by_column @ x, by_row @ y
    x2, y2 = (x - centre_x[:, None]).square(), (y - centre_y[:, None]).square()
    mixed = (y2[:, None] @ mass)[:, 0] * x2
    fourth_moment = (by_column * x2.square() + 2 * mixed).sum(1) + (by_row * y2.square()).sum(1)
    return torch.complex(centre_x, centre_y), 2 * (fourth_moment + 16) ** 0.25 + 0j


class PreSTN(nn.Module):
    """Learns a shift, a scale and a turn `(B,)` that correct a first view (eq. 8)."""

    def __init__(self, *, guided: bool) -> None:
        super().__init__()
        self.first_view = around_shape if guided else whole_image
        self.localiser = localiser(1, 4)

    def forward(self, masks: Tensor, size: int) -> tuple[Tensor, Tensor]:
        centre, reach = self.first_view(masks)
        # Damped, or the first large steps of training throw the shape out of view.
        dx, dy, zoom, turn = (0.1 * self.localiser(sharp_view(masks, centre, reach, GLIMPSE))).unbind(1)
        centre, reach = centre + reach * torch.complex(dx, dy), reach * zoom.exp() * cis(turn)
        return sharp_view(masks, centre, reach, size), turn


class PostSTN(nn.Module):
    """Learns the turn `(B,)` of a field (eq. 9): from none or, if `guided`, from that of eq. 3."""

    def __init__(self, *, guided: bool) -> None:
        super().__init__()
        self.guided = guided
        self.localiser = localiser(2, 1)

    def forward(self, field: Tensor) -> Tensor:
        turn = 0.1 * self.localiser(F.interpolate(field, GLIMPSE))[:, 0]
        return turn + normalising_turn(sample_image(field.detach(), "rings")) if self.guided else turn
