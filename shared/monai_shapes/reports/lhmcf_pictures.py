"""What LHMCF-Net's flow does: the contour by stage, and the curvature weight μ."""

import numpy as np
import torch
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from torch import Tensor

from ..networks.decoder import resize_like
from ..networks.lhmcf.network import LHMCFNet

MOST_IMAGES = 4
PANEL_INCHES = 2.6


@torch.no_grad()
def lhmcf_pictures(network: LHMCFNet, images: Tensor) -> dict[str, Figure]:
    """Figures by title, for a network in eval mode and the first of the images `(B, C, H, W)`."""
    images = images[:MOST_IMAGES]
    features = network.backbone(images)
    level_sets = torch.stack([resize_like(phi, images) for phi in network.evolve(features)], dim=1)
    mu = torch.stack([resize_like(stage.mu(features[:1]), images)[0] for stage in network.stages])
    shown = images if images.shape[1] == 3 else images[:, [images.shape[1] // 2]]
    pixels, level_sets, mu = (x.float().cpu() for x in (shown.movedim(1, -1), level_sets, mu))
    return {
        "Contour by stage": _contours_by_stage(pixels.numpy(), level_sets.numpy()),
        "Curvature weight": _curvature_weights(mu.numpy(), level_sets[0, :-1].numpy()),
    }


def _contours_by_stage(images: np.ndarray, level_sets: np.ndarray) -> Figure:
    """Images `(B, H, W, C)` under the zero contours of `(B, K + 1, S, H, W)`."""
    figure, panels = _panels(1, len(images))
    colours = colormaps["cool"](np.linspace(0, 1, level_sets.shape[1]))
    for panel, image, stages in zip(panels[0], images, level_sets, strict=True):
        panel.imshow(image, cmap="gray", vmin=0, vmax=1)
        for structures, colour in zip(stages, colours, strict=True):
            for phi in structures:
                _draw_contour(panel, phi, colour)
    keys = [Line2D([], [], color=colour, label=f"$\\phi^{{{k}}}$") for k, colour in enumerate(colours)]
    figure.legend(handles=keys, loc="outside lower center", ncols=len(keys), frameon=False)
    return figure


def _curvature_weights(mu: np.ndarray, level_sets: np.ndarray) -> Figure:
    """One image's μ `(K, S, H, W)`, under the contours on which each stage acts."""
    figure, panels = _panels(*mu.shape[:2])
    for (stage, structure), panel in np.ndenumerate(panels):
        field = panel.imshow(mu[stage, structure], cmap="coolwarm", vmin=mu.min(), vmax=mu.max())
        _draw_contour(panel, level_sets[stage, structure], "black")
        panel.set_title(f"stage {stage + 1}, structure {structure + 1}", fontsize="medium")
    figure.colorbar(field, ax=panels, label="μ", shrink=0.8)
    return figure


def _panels(rows: int, columns: int) -> tuple[Figure, np.ndarray]:
    figure = Figure(figsize=(PANEL_INCHES * columns + 0.6, PANEL_INCHES * rows + 0.6), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, subplot_kw={"xticks": [], "yticks": []})


def _draw_contour(panel: Axes, phi: np.ndarray, colour: str | np.ndarray) -> None:
    panel.contour(phi, levels=[0], colors=[colour], linewidths=0.8)
