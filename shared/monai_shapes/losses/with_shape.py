"""Any segmentation loss with a shape term."""

import math
from collections.abc import Callable, Mapping
from typing import Any

from torch import Tensor, nn

from ..errors import InputError
from .dice_bce import whole_outlines, without_ignored
from .shape import ExactHBSLoss, HBSNLoss
from .shares import GradientShare

SHAPE_LOSSES = {"hbsn": HBSNLoss, "exact": ExactHBSLoss}


class WithShapeLoss(nn.Module):
    """Eq. 14 of the HBSN paper: `loss` + `shape_weight` · the `shape_loss`, which is none, hbsn or exact.

    A `shape_share` of the gradient at the logits takes the place of the fixed weight.
    `outputs` are logits `(B, S, H, W)`, or a dictionary with "logits". `loss` gets them as they are.
    """

    def __init__(
        self,
        loss: Callable[[Any, Tensor], Tensor],
        *,
        shape_loss: str = "none",
        shape_weight: float = 0.05,
        shape_share: float | None = None,
    ) -> None:
        super().__init__()
        if shape_loss not in ("none", *SHAPE_LOSSES):
            raise InputError(f"`shape_loss` is none, hbsn or exact, not {shape_loss!r}.")
        if not isinstance(shape_weight, int | float) or not 0 <= shape_weight < math.inf:
            raise InputError(f"`shape_weight` must be a number of 0 or more, not {shape_weight!r}.")
        self.loss, self.shape_weight = loss, shape_weight
        self.share = None if shape_share is None else GradientShare(shape_share)
        self.used = self.present = 0
        self.shape_loss = SHAPE_LOSSES[shape_loss](sigmoid=True) if shape_loss != "none" else None

    def forward(self, outputs: Tensor | Mapping[str, Any], label: Tensor) -> Tensor:
        total = self.loss(outputs, label)
        if self.shape_loss is None:
            return total
        logits = outputs["logits"] if isinstance(outputs, Mapping) else outputs
        known, _ = without_ignored(logits, label)
        shape_loss = self.shape_loss(known, whole_outlines(label))
        self.used += self.shape_loss.pairs_used
        self.present += int((label.amax((2, 3)) > 0).sum())
        weight = self.share(total, shape_loss, at=[logits]) if self.share else self.shape_weight
        return total + weight * shape_loss

    def take_scalars(self) -> dict[str, float]:
        """The share of the masks that the shape loss has used since the last call."""
        scalars = {"shape_loss_share": self.used / max(self.present, 1)} if self.shape_loss else {}
        self.used = self.present = 0
        return scalars
