"""The two paths, put together."""

from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ...errors import InputError
from ...geometry.polygons import polygon_coverage
from ..decoder import LogitHead, resize_like
from ..segmenter import Segmenter
from .contour_head import ContourDesign, ContourHead
from .segmentation_path import PretrainedPath, UNetPath
from .shape_path import shape_levels

# The rows of the paper's Table 3. Each adds one component to the row before.
VARIANTS = ("baseline", "dcm", "asm", "lrm1", "lrm2", "lrm3")
# The filled contour's logit runs from −8 to 8 across its edge.
EDGE_STEEPNESS = 16


@dataclass(frozen=True, kw_only=True)
class Design:
    """A preset's sizes. `encoder` names a timm EfficientNet; None is the paper's U-Net.

    `logit_gain` multiplies the last layer, which would otherwise spend a short training on growing.
    """

    encoder: str | None
    widths: tuple[int, ...]
    logit_gain: float
    bottleneck_kernel: int
    points: int
    contour: ContourDesign


PRESETS = {
    "compact": Design(
        encoder="efficientnet_b0.ra_in1k",
        widths=(24, 32, 64, 64),
        logit_gain=4,
        bottleneck_kernel=1,
        points=64,
        contour=ContourDesign(
            classifier=None,
            follow_mask=True,
            modes=32,
            patch_samples=6,
            patch_channels=4,
            token_width=32,
            transformer_layers=2,
        ),
    ),
    "paper": Design(
        encoder=None,
        widths=(64, 128, 256, 512, 1024),
        logit_gain=1,
        bottleneck_kernel=3,
        points=128,
        contour=ContourDesign(
            classifier="resnet18",
            follow_mask=False,
            modes=64,
            patch_samples=16,
            patch_channels=64,
            token_width=64,
            transformer_layers=8,
        ),
    ),
}


class SPGNet(Segmenter):
    """Predicts each structure's mask, and its contour from a statistical shape model.

    `variant` is a row of the paper's Table 3. `clusters` replaces the paper's rule for their number, and
    `points` replaces the preset's. In eval mode `forward` gives the logits of the `final_mask`: the
    segmentation path's "mask", which skips the contour, or the filled "contour".
    """

    def __init__(
        self,
        *,
        in_channels: int,
        out_channels: int,
        pretrained: bool | str = True,
        preset: str = "compact",
        variant: str = "lrm3",
        clusters: int | None = None,
        points: int | None = None,
        final_mask: str = "mask",
        full_resolution: bool = False,
    ) -> None:
        super().__init__()
        for option, value, choices in (
            ("preset", preset, tuple(PRESETS)),
            ("variant", variant, VARIANTS),
            ("final_mask", final_mask, ("mask",) if variant in VARIANTS[:2] else ("mask", "contour")),
        ):
            if value not in choices:
                raise InputError(f"`{option}` must be one of {', '.join(choices)}, not {value!r}.")
        design, row = PRESETS[preset], VARIANTS.index(variant)
        self.final_mask = final_mask
        self.path = (
            PretrainedPath(
                design.encoder,
                in_channels=in_channels,
                widths=design.widths,
                pretrained=pretrained,
                full_resolution=full_resolution,
            )
            if design.encoder
            else UNetPath(in_channels=in_channels, widths=design.widths)
        )
        self.head = LogitHead(self.path.width, out_channels, gain=design.logit_gain)
        self.shape_levels = nn.ModuleList()
        if row >= VARIANTS.index("dcm"):
            self.shape_levels.extend(
                shape_levels(in_channels, self.path.channels[:-1], bottleneck_kernel=design.bottleneck_kernel)
            )
        self.contour_head: ContourHead | None = None
        if row >= VARIANTS.index("asm"):
            self.contour_head = ContourHead(
                design.contour,
                in_channels=in_channels,
                channels=self.path.channels,
                structures=out_channels,
                points=design.points if points is None else points,
                clusters=clusters,
                refinements=row - VARIANTS.index("asm"),
            )

    def fit(self, labels: np.ndarray) -> None:
        if self.contour_head is not None:
            self.contour_head.priors.fit(labels)

    def forward(self, image: Tensor) -> Tensor | dict[str, Any]:
        if self.training:
            return self._outputs(image)
        return self._segment(image)[0] if self.final_mask == "mask" else self._filled_contours(image)

    def contours(self, image: Tensor) -> Tensor:
        """`(B, S, P, 2)`: x, y in fractions of the width and height, with 0 and 1 at the image's outer edges.

        Every structure gets one, even if it is absent: the mask says whether it is there.
        """
        if self.contour_head is None:
            raise InputError("SPGNet's variants `baseline` and `dcm` predict no contour.")
        return self._outputs(image)["contours"][-1].clamp(0, 1)

    def readouts(self, image: Tensor) -> dict[str, Tensor]:
        """Whichever is not the final mask."""
        if self.final_mask == "contour":
            return {"mask": self._segment(image)[0]}
        return {"contour": self._filled_contours(image)} if self.contour_head else {}

    def _filled_contours(self, image: Tensor) -> Tensor:
        """The paper's SPGNet-shape, as logits. It is empty wherever the mask is."""
        outputs = self._outputs(image)
        found = outputs["logits"].amax((2, 3), keepdim=True) > 0
        coverage = polygon_coverage(outputs["contours"][-1].detach(), *image.shape[-2:])
        return EDGE_STEEPNESS * (torch.where(found, coverage, 0) - 0.5)

    def _outputs(self, image: Tensor) -> dict[str, Any]:
        logits, features, shape_features = self._segment(image)
        if self.contour_head is None:
            return {"logits": logits}
        class_logits, contours = self.contour_head(image, features, shape_features, logits)
        return {
            "logits": logits,
            "class_logits": class_logits,
            "contours": contours,
            "cluster_means": self.contour_head.priors.means,
            # In a wrapper, since autocast's undoing and DDP would put copies in a bare tensor's place.
            "shared": SimpleNamespace(features=features[2:3]),
        }

    def _segment(self, image: Tensor) -> tuple[Tensor, list[Tensor], Tensor]:
        """The logits, the segmentation encoder's features, and the shape encoder's last."""
        first, *stages = self.path.stages()
        features = [first(image)]
        shape_features = resize_like(image, features[0])
        for level, stage in enumerate(stages):
            if self.shape_levels:
                features[level], shape_features = self.shape_levels[level](features[level], shape_features)
            features.append(stage(features[level]))
        logits = self.head(self.path.decode(image, features))
        return resize_like(logits, image), features, shape_features
