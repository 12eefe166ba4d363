"""Training data for HBSN, drawn afresh for every sample."""

from typing import Any

import numpy as np
import torch
from monai.transforms import Randomizable, Transform
from torch import Tensor

from ..geometry.random_shapes import random_mask, soften


class RandShaped(Randomizable, Transform):
    """Adds a random shape `(1, 256, 256)` to a dictionary: its mask as "label", and softened as "image"."""

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        return data | shape_sample(np.random.default_rng(self.R.randint(2**31, size=4)))


def shape_sample(random: np.random.Generator) -> dict[str, Tensor]:
    mask = random_mask(random)
    return {"image": torch.from_numpy(soften(mask, random))[None], "label": torch.from_numpy(mask)[None]}


def fixed_shapes(count: int, *, seed: int = 0) -> list[dict[str, Tensor]]:
    """The same shapes every time, from other seeds than those of `RandShaped`."""
    return [shape_sample(np.random.default_rng([seed, index])) for index in range(count)]
