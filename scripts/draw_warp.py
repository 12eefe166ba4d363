"""Draw the picture of the conformal warp in the docs.

python -m scripts.draw_warp docs/images/conformal_warp.png
"""

import argparse
import math
from pathlib import Path

import numpy as np
import torch
from matplotlib.colors import hsv_to_rgb
from matplotlib.figure import Figure
from torch import Tensor

from monai_shapes.geometry.conformal import conformal_warp
from monai_shapes.geometry.conformal_grid import pixel_centres

WARPS = {
    "The pattern and its label": (0j, 0.0),
    "α = 0.3, no turn": (0.3 + 0j, 0.0),
    "α = 0, turned by 30°": (0j, math.pi / 6),
    "α = 0.3 + 0.3i, turned by 60°": (0.3 + 0.3j, math.pi / 3),
}


def pattern(side: int = 768) -> tuple[Tensor, Tensor]:
    """A chequerboard whose hue goes round the centre, and a label of two discs."""
    z = (pixel_centres(side) + 1j * pixel_centres(side)[:, None]).numpy()
    dark = (np.floor(5 * z.real) + np.floor(5 * z.imag)) % 2
    colours = hsv_to_rgb(np.dstack([np.angle(z) / (2 * np.pi) % 1, 0.45 * abs(z) + 0.05, 1 - 0.2 * dark]))
    label = (abs(z - 0.3 + 0.2j) < 0.25) | (abs(z + 0.6 - 0.6j) < 0.15)
    return torch.tensor(colours).permute(2, 0, 1), torch.tensor(label)[None]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("output", type=Path)
    output = parser.parse_args().output
    image, label = pattern()
    figure = Figure(figsize=(11, 3.2), layout="constrained")
    for axes, (title, warp) in zip(figure.subplots(1, len(WARPS)), WARPS.items(), strict=True):
        axes.imshow(conformal_warp(image, *warp).permute(1, 2, 0).clamp(0, 1))
        axes.contour(conformal_warp(label, *warp)[0].float(), levels=[0.5], colors="black")
        axes.set(title=title, xticks=[], yticks=[])
    figure.savefig(output, dpi=90, bbox_inches="tight")


if __name__ == "__main__":
    main()
