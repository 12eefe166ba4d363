"""Weighting an added loss by its share of the gradient, which means the same on any data."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ..errors import InputError

WARM_UP = 0.3  # of the training: until the masks are roughly right, their shapes say nothing


class GradientShare(nn.Module):
    """Gives the weight w for which ‖∇ w·added‖ is `share` of ‖∇ main‖ + ‖∇ w·added‖, afresh at each step.

    The share rises from 0 while `progress`, which the trainer sets, passes through the warm-up.
    """

    def __init__(self, share: float) -> None:
        super().__init__()
        if not isinstance(share, float) or not 0 < share < 1:
            raise InputError(f"A share of the gradient lies between 0 and 1, unlike {share!r}.")
        self.share, self.progress = share, 1.0

    def forward(self, main: Tensor, added: Tensor, *, at: Sequence[Tensor]) -> Tensor:
        """`at` are the tensors that both losses depend on, where the gradients are measured."""
        if not (main.requires_grad and added.requires_grad):
            return main.new_zeros(())
        share = self.share * min(self.progress / WARM_UP, 1)
        main_length, added_length = (_gradient_length(loss, at) for loss in (main, added))
        return torch.where(added_length > 1e-12, share / (1 - share) * main_length / added_length, 0)


def _gradient_length(loss: Tensor, tensors: Sequence[Tensor]) -> Tensor:
    gradients = torch.autograd.grad(loss, tensors, retain_graph=True, materialize_grads=True)
    return torch.stack([gradient.float().norm() for gradient in gradients]).norm()
