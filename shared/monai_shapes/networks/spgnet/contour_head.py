"""Everything that only the contour needs: the classifier, the ASM's parameters and the refinements."""

from collections.abc import Sequence
from dataclasses import dataclass

import timm
import torch
from torch import Tensor, nn

from ...geometry.polygons import mask_frame
from ...geometry.shape_model import MAX_CLUSTERS
from .priors import ShapePriors
from .refinement import LongRangeRefinement

# For each refinement: the encoder level that it crops, and a patch's side as a fraction of the image.
CROPS = ((2, 1 / 4), (1, 1 / 8), (0, 1 / 16))
POSE_SIZE = 4


@dataclass(frozen=True, kw_only=True)
class ContourDesign:
    """The sizes of the contour's head, and two economies for short training.

    `classifier` names a timm network of its own; None classifies the encoder's last features. `follow_mask`
    places the prior on the predicted mask, not at the structure's usual place, and shows the LRM that mask.
    """

    classifier: str | None
    follow_mask: bool
    modes: int
    patch_samples: int
    patch_channels: int
    token_width: int
    transformer_layers: int


def parameter_regressor(channels: int, outputs: int) -> nn.Sequential:
    """Three strided convolutions and a linear layer, which starts at the mean shape in the identity pose."""
    layers: list[nn.Module] = []
    for _ in range(3):
        layers += [
            nn.Conv2d(channels, channels, 3, stride=2, padding=1),
            nn.GroupNorm(1, channels),
            nn.ReLU(),
        ]
    last = nn.Linear(4 * channels, outputs)
    nn.init.zeros_(last.weight)
    nn.init.zeros_(last.bias)
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(2), nn.Flatten(), last)


def pooled_classifier(channels: int, classes: int) -> nn.Sequential:
    """Starts by finding every class unlikely, as all but one are."""
    last = nn.Linear(channels, classes)
    nn.init.constant_(last.bias, -3.0)
    return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), last)


class ContourHead(nn.Module):
    """Gives the cluster logits `(B, S, K)` and the contours L⁰ to Lᵗ, `(1 + refinements, B, S, P, 2)`."""

    def __init__(
        self,
        design: ContourDesign,
        *,
        in_channels: int,
        channels: Sequence[int],
        structures: int,
        points: int,
        clusters: int | None,
        refinements: int,
    ) -> None:
        super().__init__()
        self.design = design
        self.priors = ShapePriors(structures, points=points, clusters=clusters, modes=design.modes)
        classes = structures * MAX_CLUSTERS
        self.classifier = (
            timm.create_model(design.classifier, in_chans=in_channels, num_classes=classes)
            if design.classifier
            else pooled_classifier(channels[-1], classes)
        )
        self.regressor = parameter_regressor(channels[-2], structures * (design.modes + POSE_SIZE))
        self.refinements = nn.ModuleList(
            LongRangeRefinement(
                channels[level],
                structures=structures,
                points=points,
                side=side,
                samples=design.patch_samples,
                channels=design.patch_channels,
                width=design.token_width,
                layers=design.transformer_layers,
                sees_mask=design.follow_mask,
            )
            for level, side in CROPS[:refinements]
        )

    def forward(
        self, image: Tensor, features: Sequence[Tensor], shape_features: Tensor, logits: Tensor
    ) -> tuple[Tensor, Tensor]:
        masks = logits.detach().float().sigmoid()
        per_structure = (*masks.shape[:2], -1)
        # The classes are noisy, and their gradient would swamp the mask's in a shared encoder.
        seen = image if self.design.classifier else features[-1].detach()
        class_logits = self.classifier(seen).view(per_structure)
        # In bfloat16, a CPU gives garbage gradients for a strided convolution of a 1 × 1 map.
        with torch.autocast(image.device.type, enabled=False):
            parameters = self.regressor(shape_features.float()).view(per_structure)
        deformation, pose = parameters.split([self.design.modes, POSE_SIZE], -1)
        contours = [self.priors(class_logits, deformation, pose, self._frames(masks))]
        for refine, (level, _) in zip(self.refinements, CROPS, strict=False):
            # Each stage has its own loss, and learns to mend what the one before really gives.
            contours.append(refine(contours[-1].detach(), features[level], masks))
        return class_logits, torch.stack(contours)

    def _frames(self, masks: Tensor) -> Tensor:
        if not self.design.follow_mask:
            return self.priors.frames
        frames = mask_frame((masks > 0.5).float())
        return torch.where(frames[..., 2:] > 0, frames, self.priors.frames)
