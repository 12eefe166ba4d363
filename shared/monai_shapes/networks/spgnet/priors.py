"""The shape model inside the network, and the ASM transformation."""

import numpy as np
import torch
from torch import Tensor, nn

from ...errors import InputError
from ...geometry.landmarks import mask_landmarks
from ...geometry.polygons import polygon_frame
from ...geometry.shape_model import MAX_CLUSTERS, fit_shape_model

FEWEST_POINTS = 8


def as_points(shapes: np.ndarray) -> Tensor:
    """Complex points `(...)` as x, y pairs `(..., 2)`."""
    return torch.view_as_real(torch.from_numpy(shapes)).float()


def apply_pose(shapes: Tensor, pose: Tensor) -> Tensor:
    """x′ = s(x cos θ + y sin θ) + t₁, y′ = s(−x sin θ + y cos θ) + t₂, for `pose` (log s, θ, t₁, t₂)."""
    x, y = shapes.unbind(-1)
    log_scale, angle, right, down = pose[..., None].unbind(-2)
    cos, sin = log_scale.exp() * angle.cos(), log_scale.exp() * angle.sin()
    return torch.stack([x * cos + y * sin + right, -x * sin + y * cos + down], -1)


class ShapePriors(nn.Module):
    """Each structure's shape model, in buffers padded with zeros to a size that the data does not change.

    `means` `(S, K, P, 2)` have unit area and their centroid at the origin. `modes` `(S, K, T, 2P)` share
    their scale, and are flat because a network with a five-dimensional buffer cannot go channels-last.
    `sizes` `(S, K)` counts each cluster's shapes. `frames` `(S, 3)` holds the usual centroid and root of the
    area. A structure that has no masks to fit has one cluster: a circle.
    """

    means: Tensor
    modes: Tensor
    sizes: Tensor
    frames: Tensor

    def __init__(self, structures: int, *, points: int, clusters: int | None, modes: int) -> None:
        super().__init__()
        if not isinstance(points, int) or points < FEWEST_POINTS:
            raise InputError(f"`points` must be a whole number of at least {FEWEST_POINTS}, not {points!r}.")
        if clusters is not None and clusters not in range(1, MAX_CLUSTERS + 1):
            raise InputError(f"`clusters` must be from 1 to {MAX_CLUSTERS} or left out, not {clusters!r}.")
        self.points, self.clusters = points, clusters
        self.register_buffer("means", torch.zeros(structures, MAX_CLUSTERS, points, 2))
        self.register_buffer("modes", torch.zeros(structures, MAX_CLUSTERS, modes, 2 * points))
        self.register_buffer("sizes", torch.zeros(structures, MAX_CLUSTERS))
        self.register_buffer("frames", torch.zeros(structures, 3))
        for structure in range(structures):
            self._store(structure, self._circle())

    def fit(self, labels: np.ndarray) -> None:
        for structure in range(len(self.means)):
            shapes = mask_landmarks(labels[:, structure], self.points)
            shapes = shapes[np.isfinite(shapes[:, 0])]
            self._store(structure, shapes if len(shapes) else self._circle())

    def forward(self, class_logits: Tensor, deformation: Tensor, pose: Tensor, frames: Tensor) -> Tensor:
        """L⁰ `(B, S, P, 2)`: the pose applied to Σ cₖ(S̄ₖ + Σ bⱼρₖⱼ), placed in `frames`. The cₖ sum to 1."""
        with torch.autocast(pose.device.type, enabled=False):
            log_weights = nn.functional.logsigmoid(class_logits.float())
            weights = log_weights.masked_fill(self.sizes == 0, -torch.inf).softmax(-1)
            mean = torch.einsum("bsk,skpd->bspd", weights, self.means)
            change = torch.einsum("bskt,sktp->bsp", weights[..., None] * deformation[:, :, None], self.modes)
            shapes = apply_pose(mean + change.unflatten(-1, (-1, 2)), pose.float())
            return frames[..., None, :2] + frames[..., None, 2:] * shapes

    def _circle(self) -> np.ndarray:
        return 0.5 + 0.5j - 0.25j * np.exp(2j * np.pi * np.arange(self.points) / self.points)[None]

    def _store(self, structure: int, shapes: np.ndarray) -> None:
        model = fit_shape_model(shapes, clusters=self.clusters)
        means, modes = as_points(model.means), as_points(model.modes[:, : self.modes.shape[2]])
        centroid, scale = polygon_frame(means)[:, None].split([2, 1], -1)
        for buffer in (self.means, self.modes, self.sizes):
            buffer[structure] = 0
        self.means[structure, : len(means)] = (means - centroid) / scale
        self.modes[structure, : len(means), : modes.shape[1]] = modes.flatten(2) / scale
        self.sizes[structure, : len(means)] = torch.from_numpy(np.bincount(model.members))
        self.frames[structure] = polygon_frame(as_points(shapes)).mean(0)
