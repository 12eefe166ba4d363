"""Pictures of SPGNet's shape priors and contours."""

import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from torch import Tensor

from ..networks.spgnet.network import SPGNet
from ..networks.spgnet.priors import ShapePriors

SHOWN_CLUSTERS, SHOWN_MODES, SHOWN_IMAGES = 8, 3, 4
DEVIATIONS = 2
MEAN_COLOUR, LESS_COLOUR, MORE_COLOUR = "black", "#0072b2", "#d55e00"


def spgnet_pictures(network: SPGNet, images: Tensor) -> dict[str, Figure]:
    """Each structure's cluster means and modes, and the contours of a few images `(B, C, H, W)`."""
    if network.contour_head is None:
        return {}
    priors = network.contour_head.priors
    pictures = {
        f"Shape priors of structure {s + 1}": draw_priors(priors, s) for s in range(len(priors.means))
    }
    return pictures | {"Predicted contours": draw_contours(network, images[:SHOWN_IMAGES])}


def draw_priors(priors: ShapePriors, structure: int) -> Figure:
    """A column for each of the largest clusters: its mean, then its first modes."""
    sizes = priors.sizes[structure].round().int()
    clusters = int(sizes.count_nonzero())
    shown = min(clusters, SHOWN_CLUSTERS)
    figure = Figure(figsize=(max(1.3 * shown, 6), 1.3 * (SHOWN_MODES + 1) + 0.6), layout="constrained")
    figure.suptitle(
        f"Largest {shown} of {clusters} clusters. Blue and orange: ∓{DEVIATIONS} standard deviations"
    )
    grid = figure.subplots(SHOWN_MODES + 1, shown, squeeze=False, sharex=True, sharey=True)
    for cluster, (top, *below) in enumerate(grid.T):
        mean = priors.means[structure, cluster]
        top.set_title(f"n = {sizes[cluster]}", fontsize="medium")
        _outline(top, mean, MEAN_COLOUR, marker=".", markersize=3)
        for axes, mode in zip(below, priors.modes[structure, cluster].unflatten(1, (-1, 2)), strict=False):
            if mode.any():
                _outline(axes, mean - DEVIATIONS * mode, LESS_COLOUR)
                _outline(axes, mean + DEVIATIONS * mode, MORE_COLOUR)
    for row, axes in enumerate(grid[:, 0]):
        axes.set_ylabel(f"mode {row}" if row else "mean")
    for axes in grid.flat:
        axes.set(aspect="equal", xticks=[], yticks=[], frame_on=False)
    grid[0, 0].invert_yaxis()
    return figure


@torch.no_grad()
def draw_contours(network: SPGNet, images: Tensor) -> Figure:
    figure = Figure(figsize=(3 * len(images), 3), layout="constrained")
    row = figure.subplots(1, len(images), squeeze=False)[0]
    for axes, image, contours in zip(row, images, network.contours(images), strict=True):
        shown = image.movedim(0, -1) if len(image) == 3 else image[len(image) // 2]
        axes.imshow(shown.numpy(force=True), cmap="gray", vmin=0, vmax=1, extent=(0, 1, 1, 0))
        axes.set_axis_off()
        for structure, contour in enumerate(contours):
            _outline(axes, contour, f"C{structure}", marker=".", markersize=3)
    return figure


def _outline(axes: Axes, points: Tensor, colour: str, *, marker: str = "", markersize: float = 0) -> None:
    x, y = torch.cat([points, points[:1]]).numpy(force=True).T
    axes.plot(x, y, color=colour, linewidth=1, marker=marker, markersize=markersize)
