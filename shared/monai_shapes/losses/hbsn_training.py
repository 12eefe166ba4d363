"""The loss that trains HBSN itself."""

import torch
from torch import Tensor

from ..geometry.disc import disc_pixels, mean_squared_difference, sample_image
from ..geometry.signature import beltrami_coefficient, mask_series, signature_image
from ..networks.hbsn import HBSN


def paper_distance(first: Tensor, second: Tensor) -> Tensor:
    """Eq. 10 `(B,)` between signature images, as the authors compute it: half of mean |ΔB|²."""
    return (first - second).square().sum((1, 2, 3)) / (2 * len(disc_pixels()))


class HBSNTrainingLoss:
    """Eq. 13, L_HBS + `post_weight`·L_post, between `network.field(images)` and the exact solver on masks.

    Eq. 3 jumps between similar shapes, so eq. 13 alone is slow to learn from. `guide_weight` adds two terms
    that do not: B′ should be the signature in the image's frame, which turns with the shape, and the post-STN
    should leave an exact signature as it is.
    """

    def __init__(self, network: HBSN, *, post_weight: float = 0.1, guide_weight: float = 0.0) -> None:
        self.network, self.post_weight, self.guide_weight = network, post_weight, guide_weight

    def __call__(self, outputs: tuple[Tensor, Tensor], masks: Tensor) -> Tensor:
        field, view_turn = outputs
        with torch.no_grad():
            series, _ = mask_series(masks[:, 0])
            exact = signature_image(series)
        predicted, reference = self.network.normalise(field), self.network.normalise(exact)
        hbs_loss = paper_distance(predicted, reference)
        post_loss = paper_distance(self.network.normalise(predicted), predicted)
        loss = hbs_loss + self.post_weight * post_loss
        if self.guide_weight:
            unturned = sample_image(field, "pixels", -view_turn)
            frame_loss = mean_squared_difference(unturned, beltrami_coefficient(series, "pixels")) / 2
            loss = loss + self.guide_weight * (frame_loss + paper_distance(reference, exact))
        return loss.mean()
