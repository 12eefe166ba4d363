"""All the training augmentation, for a whole batch, with one resampling."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from monai.transforms import Randomizable, Transform
from monai.utils import convert_to_tensor
from torch import Tensor
from torch.nn import functional as F

from ..errors import InputError
from ..geometry.conformal_grid import pixel_centres, source_grid
from .conformal import LARGEST_ALPHA, draw_warps, require_between


@dataclass(frozen=True)
class Moves:
    """One row per sample. The image spans −1 to 1 along x and along y."""

    warped: np.ndarray
    alpha: np.ndarray
    angle: np.ndarray  # radians, of the conformal warp or else of a rigid turn
    stretch: np.ndarray  # (B, 2) factors along x and y; a negative one mirrors
    shift: np.ndarray  # (B, 2)


@dataclass(frozen=True)
class Tones:
    """One row per sample; 1 changes nothing."""

    gamma: np.ndarray
    contrast: np.ndarray
    saturation: np.ndarray
    gain: np.ndarray  # (B, C)


class BatchAugmentation(Randomizable, Transform):
    """Move `image` (B, C, H, W), in [0, 1], and `label` (B, S, H, W), of 0 and 1, together; then vary tones.

    A label of −1 marks an ignored pixel, and moves too.

    Each sample is mirrored, stretched and shifted, and then turned once: by the conformal warp if it gets
    one, or else rigidly. What comes in from outside the image is 0.

    Args:
        conformal_prob: how often a sample is warped.
        conformal_alpha: the largest |α|.
        conformal_rotation: the largest rotation of a warp's disc, if not `max_rotation`. The paper's is 180.
        mirror: swap left and right in half the samples.
        max_rotation: the largest turn either way, in degrees; 180 allows any.
        max_shift: as a fraction of the side.
        max_scale, max_aspect, max_gamma, max_contrast, max_brightness: each is the largest factor, and its
            reciprocal is the smallest; 1 turns the change off.
        max_saturation, max_tint: the same, for three channels only. Tint is a gain for each channel.
    """

    def __init__(
        self,
        *,
        conformal_prob: float = 0.5,
        conformal_alpha: float = 0.3,
        conformal_rotation: float | None = None,
        mirror: bool = False,
        max_rotation: float = 15.0,
        max_shift: float = 0.08,
        max_scale: float = 1.25,
        max_aspect: float = 1.15,
        max_gamma: float = 1.4,
        max_contrast: float = 1.25,
        max_brightness: float = 1.2,
        max_saturation: float = 1.3,
        max_tint: float = 1.08,
    ) -> None:
        if not isinstance(mirror, bool | np.bool_):
            raise InputError(f"mirror must be True or False, not {mirror!r}.")
        require_between(0, 1, conformal_prob=conformal_prob, max_shift=max_shift)
        require_between(0, LARGEST_ALPHA, conformal_alpha=conformal_alpha)
        self.conformal_rotation = max_rotation if conformal_rotation is None else conformal_rotation
        require_between(0, 180, max_rotation=max_rotation, conformal_rotation=self.conformal_rotation)
        require_between(1, 10, max_scale=max_scale, max_aspect=max_aspect, max_gamma=max_gamma)
        require_between(1, 10, max_contrast=max_contrast, max_brightness=max_brightness)
        require_between(1, 10, max_saturation=max_saturation, max_tint=max_tint)
        self.conformal_prob, self.conformal_alpha = conformal_prob, conformal_alpha
        self.mirror, self.max_rotation, self.max_shift = mirror, max_rotation, max_shift
        self.max_scale, self.max_aspect = max_scale, max_aspect
        self.max_gamma, self.max_contrast, self.max_brightness = max_gamma, max_contrast, max_brightness
        self.max_saturation, self.max_tint = max_saturation, max_tint

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        image, label = (convert_to_tensor(data[key]) for key in ("image", "label"))
        if not image.is_floating_point() or image.ndim != 4 or image[:, 0].shape != label[:, 0].shape:
            raise InputError(
                "BatchAugmentation needs a float image (B, C, H, W) and a label (B, S, H, W), "
                f"but got {image.dtype} {tuple(image.shape)} and {tuple(label.shape)}."
            )
        self.randomize(image)
        image, label = move(image, label, self.moves)
        return {**data, "image": retone(image, self.tones), "label": label}

    def randomize(self, data: Tensor) -> None:
        count, channels = data.shape[:2]
        self.moves, self.tones = self._draw_moves(count), self._draw_tones(count, channels)

    def _draw_moves(self, count: int) -> Moves:
        warped = self.R.random(count) < self.conformal_prob
        rotations = np.where(warped, self.conformal_rotation, self.max_rotation)
        alpha, angle = draw_warps(self.R, count, max_alpha=self.conformal_alpha, max_rotation=rotations)
        side = np.where((self.R.random(count) < 0.5) & self.mirror, -1, 1)
        scale, aspect = self._factors(self.max_scale, count), np.sqrt(self._factors(self.max_aspect, count))
        stretch = np.stack([side * scale * aspect, scale / aspect], axis=1)
        shift = 2 * self.max_shift * self.R.uniform(-1, 1, (count, 2))
        return Moves(warped, alpha, angle, stretch, shift)

    def _draw_tones(self, count: int, channels: int) -> Tones:
        colour = channels == 3
        tint = self._factors(self.max_tint if colour else 1, count, channels)
        return Tones(
            gamma=self._factors(self.max_gamma, count),
            contrast=self._factors(self.max_contrast, count),
            saturation=self._factors(self.max_saturation if colour else 1, count),
            gain=self._factors(self.max_brightness, count, 1) * tint,
        )

    def _factors(self, largest: float, *shape: int) -> np.ndarray:
        return largest ** self.R.uniform(-1, 1, shape)


def move(image: Tensor, label: Tensor, moves: Moves) -> tuple[Tensor, Tensor]:
    """Resample both at once. Interpolating a label and cutting at ½ keeps its outline smooth."""
    size, channels = image.shape[2:], image.shape[1]
    grid = _undo_affine(_undo_warps(moves, size, image.device), moves, aspect=size[1] / size[0])
    # A pixel that draws on an ignored one at all comes out below 0.
    both = torch.cat([image.float(), label.float().masked_fill(label.float() < 0, -1e9)], dim=1)
    both = F.grid_sample(both, grid.permute(0, 2, 3, 1), padding_mode="zeros", align_corners=False)
    image, moved = both[:, :channels], both[:, channels:]
    return image, torch.where(moved < 0, -1, moved >= 0.5).to(label.dtype)


def retone(image: Tensor, tones: Tones) -> Tensor:
    gamma, contrast, saturation = _send(
        np.stack([tones.gamma, tones.contrast, tones.saturation])[..., None], image.device
    )
    image = image.clamp(min=1e-12).log_().mul_(gamma).exp_()  # several times as fast as `pow`
    if image.shape[1] == 3:
        image.lerp_(image.mean(dim=1, keepdim=True), 1 - saturation)
    mean, gain = image.mean(dim=(1, 2, 3), keepdim=True), _send(tones.gain, image.device)
    return image.mul_(gain * contrast).add_(gain * (1 - contrast) * mean).clamp_(0, 1)


def _undo_warps(moves: Moves, size: Sequence[int], device: torch.device) -> Tensor:
    """(B, 2, H, W): the x and y of each pixel before its sample's conformal warp, if it has one."""
    y, x = (pixel_centres(side).float().to(device, non_blocking=True) for side in size)
    grid = torch.stack(torch.meshgrid(x, y, indexing="xy")).repeat(len(moves.warped), 1, 1, 1)
    if moves.warped.any():
        warps = source_grid(moves.alpha[moves.warped], moves.angle[moves.warped], size, device).float()
        for axis, side in enumerate(reversed(size)):
            warps[:, axis].clamp_(1 / side - 1, 1 - 1 / side)  # or the zeros outside would darken the edge
        grid[torch.as_tensor(np.flatnonzero(moves.warped)).to(device, non_blocking=True)] = warps
    return grid


def _undo_affine(grid: Tensor, moves: Moves, *, aspect: float) -> Tensor:
    """Undo the rigid turn, the shift and the stretch. It has no matrix product for autocast to round."""
    turn = np.where(moves.warped, 0, moves.angle)
    from_x = np.stack([np.cos(turn), -np.sin(turn) * aspect], axis=1)
    from_y = np.stack([np.sin(turn) / aspect, np.cos(turn)], axis=1)
    along_x, along_y, offset = _send(np.stack([from_x, from_y, -moves.shift]) / moves.stretch, grid.device)
    return (grid[:, :1] * along_x).addcmul_(grid[:, 1:], along_y).add_(offset)


def _send(values: np.ndarray, device: torch.device) -> Tensor:
    """Values that broadcast over rows and columns, sent without waiting for the device."""
    return torch.tensor(values, dtype=torch.float32).to(device, non_blocking=True)[..., None, None]
