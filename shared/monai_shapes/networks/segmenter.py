"""What the shared workflow asks of a segmentation network."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from torch import Tensor, nn

from ..errors import InputError


class Segmenter(nn.Module):
    """Maps images `(B, C, H, W)` in [0, 1] to logits `(B, S, H, W)`, one channel per structure.

    In training mode a network may return a dictionary instead: "logits", and whatever its loss needs.
    Constructors take `in_channels`, `out_channels` and `pretrained`, all by keyword.
    """

    def fit(self, labels: np.ndarray) -> None:
        """Fit buffers of a fixed size to the training fold's masks, uint8 `(N, S, H, W)`, before training."""

    def readouts(self, image: Tensor) -> dict[str, Tensor]:
        """Other masks to score beside the main one, as logits `(B, S, H, W)`, by name."""
        return {}

    def scalars(self) -> dict[str, float]:
        """Learned values to follow from epoch to epoch."""
        return {}

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
    ) -> Any:
        """Always strict: MONAI Label asks for less, and would serve a half-random network."""
        try:
            return super().load_state_dict(state_dict, strict=True, assign=assign)
        except RuntimeError as error:
            detail = str(error).partition("\n")[2].strip()[:300]
            raise InputError(f"The weights do not fit this {type(self).__name__}: {detail}") from error
