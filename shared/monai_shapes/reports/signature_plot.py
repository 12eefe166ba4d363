"""Pictures of a harmonic Beltrami signature, and of shapes side by side."""

import numpy as np
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from torch import Tensor

from ..geometry.disc import RADIUS, SIZE
from ..metrics.signature_distance import crop_and_shrink
from .charts import ACCENT, ALERT
from .text import shortened

SHAPES_IN_A_ROW = 8


def plot_signature(signature: Tensor, mask: np.ndarray | None = None, *, title: str = "") -> Figure:
    """|B| and arg B of a signature `(2, 128, 128)`, beside its mask `(H, W)` if one is given."""
    real, imaginary = signature.detach().float().cpu().numpy()
    y, x = np.indices(real.shape) - SIZE // 2
    field = np.ma.masked_where(x**2 + y**2 > RADIUS**2, real + 1j * imaginary)
    rim = slice(SIZE // 2 - RADIUS, SIZE // 2 + RADIUS + 1)
    field = field[rim, rim]

    panels = 2 if mask is None else 3
    figure = Figure(figsize=(3 * panels, 3), dpi=100)
    figure.suptitle(title, parse_math=False)
    axes = figure.subplots(1, panels, gridspec_kw={"left": 0.02, "right": 0.96, "bottom": 0.05, "top": 0.8})
    if mask is not None:
        axes[0].imshow(np.pad(mask, max(mask.shape) // 16), cmap="gray_r", vmin=0, vmax=1)
        axes[0].set_title("shape")
    figure.colorbar(axes[-2].imshow(np.abs(field), cmap="viridis", vmin=0, vmax=1))
    axes[-2].set_title(f"|B|, mean {np.abs(field).mean():.2f}")
    figure.colorbar(axes[-1].imshow(np.angle(field, deg=True), cmap="twilight", vmin=-180, vmax=180))
    axes[-1].set_title("arg B, degrees")
    for panel in axes:
        panel.set_axis_off()
    return figure


def plot_shapes(rows: dict[str, dict[str, np.ndarray]]) -> Figure:
    """Boolean masks at one size, by a row's title and then by caption. The rows alternate in colour."""
    figure = Figure(figsize=(1.4 * SHAPES_IN_A_ROW, 0.4 + 1.9 * len(rows)), layout="constrained")
    figure.supxlabel("Each mask's largest object, scaled to fit, above its name and its oddness.", fontsize=9)
    for index, (title, masks) in enumerate(rows.items()):
        colours = LinearSegmentedColormap.from_list("", ["white", ALERT if index % 2 else ACCENT])
        for column, (caption, mask) in enumerate(masks.items()):
            axes = figure.add_subplot(len(rows), SHAPES_IN_A_ROW, index * SHAPES_IN_A_ROW + column + 1)
            height, width = (shape := crop_and_shrink(mask)).shape
            axes.imshow(shape, colours, vmin=0, vmax=1, extent=(-width, width, -height, height))
            limits = -1.1 * max(height, width), 1.1 * max(height, width)
            axes.set(xlim=limits, ylim=limits, xticks=[], yticks=[], frame_on=False)
            axes.set_xlabel("\n".join(shortened(line, 19) for line in caption.split("\n")), fontsize=8)
            if not column:
                axes.set_title(shortened(title, 80), fontweight="bold")
    return figure
