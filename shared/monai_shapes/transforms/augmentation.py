"""All the training augmentation, for a whole batch, with one resampling."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from monai.transforms import Randomizable, Transform
from torch import Tensor
from torch.nn import functional as F

from ..errors import InputError
from ..geometry.conformal import pixel_centres, source_points


@dataclass(frozen=True)
class Moves:
    """One row per sample. Complex numbers are x + iy, with the image as (−1, 1)²."""

    warped: np.ndarray
    alpha: np.ndarray
    angle: np.ndarray
    stretch: np.ndarray  # (B, 2) factors along x and y; a negative one mirrors
    shift: np.ndarray


@dataclass(frozen=True)
class Tones:
    """One row per sample; 1 changes nothing."""

    gamma: np.ndarray
    contrast: np.ndarray
    saturation: np.ndarray
    gain: np.ndarray  # (B, C)


class BatchAugmentation(Randomizable, Transform):
    """Move `image` (B, C, H, W), in [0, 1], and `label` (B, S, H, W), of 0 and 1, together; then vary tones.

    Each sample is mirrored, stretched and shifted, and then turned once: by the conformal warp if it gets
    one, or else rigidly. What comes in from outside the image is 0.

    Args:
        conformal_prob: how often a sample is warped.
        conformal_alpha: the largest |α|, below 1.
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
        if not (0 <= conformal_prob <= 1 and 0 <= conformal_alpha < 1):
            raise InputError("conformal_prob must lie in [0, 1] and conformal_alpha in [0, 1).")
        self.conformal_prob, self.conformal_alpha = conformal_prob, conformal_alpha
        self.mirror, self.max_rotation, self.max_shift = mirror, max_rotation, max_shift
        self.max_scale, self.max_aspect = max_scale, max_aspect
        self.max_gamma, self.max_contrast, self.max_brightness = max_gamma, max_contrast, max_brightness
        self.max_saturation, self.max_tint = max_saturation, max_tint

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        image, label = data["image"], data["label"]
        self.randomize(image)
        image, label = move(image, label, self.moves)
        return {**data, "image": retone(image, self.tones), "label": label}

    def randomize(self, data: Tensor) -> None:
        count, channels = data.shape[:2]
        self.moves, self.tones = self._draw_moves(count), self._draw_tones(count, channels)

    def _draw_moves(self, count: int) -> Moves:
        warped = self.R.random(count) < self.conformal_prob
        alpha = (
            self.conformal_alpha * np.sqrt(self.R.random(count)) * np.exp(2j * np.pi * self.R.random(count))
        )
        angle = np.radians(self.max_rotation) * self.R.uniform(-1, 1, count)
        side = np.where((self.R.random(count) < 0.5) & self.mirror, -1, 1)
        scale, aspect = self._factors(self.max_scale, count), np.sqrt(self._factors(self.max_aspect, count))
        stretch = np.stack([side * scale * aspect, scale / aspect], axis=1)
        shift = 2 * self.max_shift * self.R.uniform(-1, 1, (count, 2)) @ np.array([1, 1j])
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
    height, width = image.shape[2:]
    device = image.device
    points = (
        pixel_centres(height, width).to(device, torch.complex64, non_blocking=True).repeat(len(image), 1, 1)
    )
    chosen = np.flatnonzero(moves.warped)
    if len(chosen):
        alpha, angle = torch.tensor(moves.alpha[chosen]), torch.tensor(moves.angle[chosen])
        points[torch.tensor(chosen).to(device, non_blocking=True)] = source_points(
            alpha, angle, (height, width), device
        )
    turn = np.where(moves.warped, 0, moves.angle)
    rows = [np.cos(turn), np.sin(turn), moves.shift.real, moves.shift.imag, *moves.stretch.T]
    cos, sin, dx, dy, sx, sy = _send(np.stack(rows), device)
    x, y = points.real, points.imag
    grid = torch.stack([(cos * x + sin * y - dx) / sx, (cos * y - sin * x - dy) / sy], dim=-1)
    both = F.grid_sample(torch.cat([image, label], dim=1).float(), grid, align_corners=False)
    return both[:, : image.shape[1]], (both[:, image.shape[1] :] >= 0.5).to(label.dtype)


def retone(image: Tensor, tones: Tones) -> Tensor:
    gamma, contrast, saturation = (
        _send(v[:, None], image.device) for v in (tones.gamma, tones.contrast, tones.saturation)
    )
    image = image.pow(gamma)
    if image.shape[1] == 3:
        image = torch.lerp(image.mean(dim=1, keepdim=True), image, saturation)
    image = torch.lerp(image.mean(dim=(1, 2, 3), keepdim=True), image, contrast)
    return image.mul_(_send(tones.gain, image.device)).clamp_(0, 1)


def _send(values: np.ndarray, device: torch.device) -> Tensor:
    return torch.tensor(values, dtype=torch.float32).to(device, non_blocking=True)[..., None, None]
