"""SPGNet's hybrid loss."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from monai.utils import convert_to_tensor
from torch import Tensor, nn

from ..geometry.landmarks import mask_landmarks
from ..geometry.shape_model import nearest_cluster
from .dice_bce import DiceBCELoss, whole_outlines
from .shares import GradientShare


def contour_loss(contours: Tensor, shapes: np.ndarray) -> Tensor:
    """Σₜ L1(Lᵗ, L) for each of N shapes, from every stage's points `(T, N, P, 2)` and targets `(N, P)`."""
    target = torch.view_as_real(torch.from_numpy(shapes)).to(contours)
    return (contours - target).abs().mean((2, 3)).sum(0)


def cluster_loss(class_logits: Tensor, shapes: np.ndarray, means: Tensor) -> Tensor:
    """BCE(c, C) for each of N shapes, whose class C is the nearest of the padded `means` `(K, P, 2)`."""
    means = means[means.flatten(1).any(1)]
    classes = nearest_cluster(shapes, means.numpy(force=True) @ [1, 1j])
    logits = class_logits[:, : len(means)].float()
    target = F.one_hot(torch.from_numpy(classes), len(means)).to(logits)
    return F.binary_cross_entropy_with_logits(logits, target, reduction="none").mean(1)


class SPGNetLoss(nn.Module):
    """Dice + CE + `cluster_weight` · BCE(c, C) + `contour_weight` · Σₜ L1(Lᵗ, L), on SPGNet's outputs.

    Targets are traced from the label as it is given, so they follow any augmentation. An absent structure
    counts for the mask only. With a `contour_share`, the last two terms are scaled to that share of the
    gradient in the encoder.
    """

    def __init__(
        self,
        *,
        cluster_weight: float = 1.0,
        contour_weight: float = 1.0,
        contour_share: float | None = None,
        batch: bool = False,
    ) -> None:
        super().__init__()
        self.cluster_weight, self.contour_weight = cluster_weight, contour_weight
        self.share = None if contour_share is None else GradientShare(contour_share)
        self.segmentation = DiceBCELoss(batch=batch)

    def forward(self, outputs: Mapping[str, Any], label: Tensor) -> Tensor:
        outputs = convert_to_tensor(outputs)  # A MetaTensor cannot be indexed by an array.
        loss = self.segmentation(outputs["logits"].float(), label)
        if "contours" not in outputs:
            return loss
        landmarks = mask_landmarks(
            whole_outlines(label).float().numpy(force=True), outputs["contours"].shape[-2]
        )
        terms = []
        for structure, means in enumerate(outputs["cluster_means"]):
            present = np.flatnonzero(np.isfinite(landmarks[:, structure, 0]))
            shapes = landmarks[present, structure]
            terms.append(
                self.contour_weight * contour_loss(outputs["contours"][:, present, structure], shapes)
                + self.cluster_weight
                * cluster_loss(outputs["class_logits"][present, structure], shapes, means)
            )
        per_shape = torch.cat(terms)
        shape_loss = per_shape.sum() / max(len(per_shape), 1)
        weight = self.share(loss, shape_loss, at=outputs["shared"].features) if self.share else 1
        return loss + weight * shape_loss
