"""Losses on the difference between the signatures of a prediction and its target."""

from functools import cached_property

import torch
from monai.utils import LossReduction
from torch import Tensor
from torch.nn.modules.loss import _Loss

from ..errors import InputError
from ..geometry.disc import aligned_difference, sample_image
from ..geometry.pieces import holds_a_shape, is_one_shape
from ..geometry.signature import at_least_float32, beltrami_coefficient, mask_series
from ..networks.hbsn import HBSN


def damp_faint(masks: Tensor) -> Tensor:
    """Masks `(N, H, W)` unchanged, but with less gradient the further their peak is below 0.9.

    The outline of a mask that barely passes ½ moves so fast that it would drown any other loss.
    """
    still = masks.detach()
    return still + (masks - still) * ((still.amax((1, 2), keepdim=True) - 0.5) / 0.4).clamp_max(1)


class SignatureLoss(_Loss):
    """Half of mean |ΔB|² (eq. 11, on the authors' scale) at the best turn, for each image and structure.

    `input` and `target` are `(B, S, H, W)`. `input` holds probabilities, or logits with `sigmoid` or
    `softmax`. The options are those of MONAI's `DiceLoss`; `reduction="none"` gives `(B, S)`. A pair counts
    as 0 if the target is not one simply connected shape, or if the prediction holds no shape yet.
    """

    def __init__(
        self,
        *,
        include_background: bool = True,
        to_onehot_y: bool = False,
        sigmoid: bool = False,
        softmax: bool = False,
        reduction: LossReduction | str = LossReduction.MEAN,
    ) -> None:
        super().__init__(reduction=LossReduction(reduction).value)
        if sigmoid and softmax:
            raise InputError("Choose `sigmoid` or `softmax`, not both.")
        self.include_background, self.to_onehot_y = include_background, to_onehot_y
        self.sigmoid, self.softmax = sigmoid, softmax
        self.pairs_used = 0  # in the last call

    def signatures(self, masks: Tensor) -> Tensor:
        """Masks `(N, H, W)` to their signatures on the rings, in any frame."""
        raise NotImplementedError

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        input, target = self._probabilities(at_least_float32(input), at_least_float32(target))
        predictions, targets = input.flatten(0, 1), target.flatten(0, 1)
        pairs = zip(predictions.detach().cpu().numpy(), targets.detach().cpu().numpy(), strict=True)
        usable = torch.tensor([holds_a_shape(p) and is_one_shape(t) for p, t in pairs], device=input.device)
        self.pairs_used = int(usable.sum())
        # Zeros that belong to the graph, so that `backward` works when no pair is usable.
        losses = 0 * predictions.mean((1, 2))
        if usable.any():
            with torch.no_grad():
                wanted = self.signatures(targets[usable])
            losses = losses.masked_scatter(
                usable, aligned_difference(self.signatures(damp_faint(predictions[usable])), wanted) / 2
            )
        if self.reduction == "none":
            return losses.view(input.shape[:2])
        return losses.mean() if self.reduction == "mean" else losses.sum()

    def _probabilities(self, input: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        if input.ndim != 4:
            raise InputError(f"A shape loss takes 2D images (B, S, H, W), not {tuple(input.shape)}.")
        if input.shape[1] == 1 and (self.softmax or self.to_onehot_y or not self.include_background):
            raise InputError("`softmax`, `to_onehot_y` and `include_background=False` need several channels.")
        if self.to_onehot_y:
            target = target == torch.arange(input.shape[1], device=target.device).view(1, -1, 1, 1)
        if target.shape != input.shape:
            raise InputError(f"The target is {tuple(target.shape)}, but the input is {tuple(input.shape)}.")
        input = input.sigmoid() if self.sigmoid else input.softmax(1) if self.softmax else input
        if input.min() < -1e-3 or input.max() > 1 + 1e-3:
            raise InputError("The input is not in [0, 1]. For logits, set `sigmoid` or `softmax`.")
        first = 0 if self.include_background else 1
        return input[:, first:], target[:, first:].to(input.dtype)


class ExactHBSLoss(SignatureLoss):
    """The signature loss by the exact solver. It moves the outline of the prediction's largest piece."""

    def signatures(self, masks: Tensor) -> Tensor:
        return beltrami_coefficient(mask_series(masks)[0], "rings")


class HBSNLoss(SignatureLoss):
    """The signature loss by the package's HBSN, which sees every piece of the prediction.

    The network is no submodule, so `train()`, optimisers and checkpoints cannot reach it.
    """

    @cached_property
    @torch.inference_mode(False)
    def network(self) -> HBSN:
        # Building it draws initial weights, which must not shift the caller's random numbers.
        with torch.random.fork_rng(devices=[]):
            return HBSN(pretrained=True).requires_grad_(False)

    def signatures(self, masks: Tensor) -> Tensor:
        # Weights that were moved in inference mode could not take part in later training.
        with torch.inference_mode(False):
            self.network.to(masks.device)
        field, _ = self.network.field(masks[:, None])
        return sample_image(field.to(masks.dtype), "rings")
