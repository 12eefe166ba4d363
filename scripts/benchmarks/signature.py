"""The exact signature beside the `hbs` package, and what each shape loss adds to a training step.

python -m scripts.benchmarks.signature
"""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
import torch
from hbs.hbs import get_hbs
from hbs.utils.boundary import get_boundary

from monai_shapes.geometry.random_shapes import fill_contour, random_welded_shape
from monai_shapes.geometry.signature import harmonic_beltrami_signature
from monai_shapes.losses.dice_bce import DiceBCELoss
from monai_shapes.losses.with_shape import WithShapeLoss
from monai_shapes.metrics.signature_distance import signature_distance
from monai_shapes.networks.hardware import MixedPrecisionInferer
from monai_shapes.networks.hbsn import HBSN
from monai_shapes.networks.pyramid_unet import PyramidUNet

from .timing import Comparison, print_table, seconds


def lesion_like_masks(count: int, size: int, *, seed: int = 0) -> np.ndarray:
    random = np.random.default_rng(seed)
    contours = [shape - shape.mean() for shape in (random_welded_shape(random) for _ in range(count))]
    return np.stack([fill_contour(size * (0.35 * c / np.abs(c).max() + 0.5 + 0.5j), size) for c in contours])


def solver() -> list[Comparison]:
    """Per 256² mask. The peer traces outlines only from files, so its time includes reading a small PNG."""
    masks = lesion_like_masks(32, 256)
    with TemporaryDirectory() as folder:
        paths = [str(Path(folder, f"{index}.png")) for index in range(len(masks))]
        for path, mask in zip(paths, masks, strict=True):
            cv2.imwrite(path, 255 * mask)
        get_hbs(get_boundary(paths[0]))
        peer = seconds(lambda: [get_hbs(get_boundary(path)) for path in paths], repeats=1, warm_up=0)
    batch, network = torch.from_numpy(masks)[:, None].float(), HBSN()
    works = {
        "Exact signature, per mask of a batch of 32": lambda: harmonic_beltrami_signature(batch),
        "Exact signature, one mask at a time": lambda: [
            harmonic_beltrami_signature(m) for m in batch.split(1)
        ],
        "HBSN, per mask of a batch of 32": lambda: network(batch),
    }
    with torch.inference_mode():
        return [Comparison(name, seconds(work) / 32, "hbs 2.0.0", peer / 32) for name, work in works.items()]


def training_step() -> list[Comparison]:
    """Every prediction holds a shape, as late in training: an empty one would cost the loss nothing."""
    labels, near_misses = (
        torch.from_numpy(lesion_like_masks(8, 160, seed=s))[:, None].float() for s in (0, 1)
    )
    network = PyramidUNet(in_channels=1, out_channels=1, pretrained=False).to(
        memory_format=torch.channels_last
    )
    optimizer = torch.optim.AdamW(network.parameters(), lr=1e-6, fused=True)
    images, inferer = torch.rand_like(labels), MixedPrecisionInferer()

    def step(loss: WithShapeLoss) -> None:
        optimizer.zero_grad()
        loss(inferer(images, network).tanh() + 8 * near_misses - 4, labels).backward()
        optimizer.step()

    names = ("none", "exact", "hbsn")
    steps = [partial(step, WithShapeLoss(DiceBCELoss(), shape_loss=name)) for name in names]
    # In turns, so that a drift in the machine's speed falls on all three alike.
    plain, *others = np.median([[seconds(s, repeats=1, warm_up=0) for s in steps] for _ in range(15)], axis=0)
    return [
        Comparison(
            f"conformal_unet step, 8 × 160², {name} loss ({time / plain - 1:+.0%})", time, "without", plain
        )
        for name, time in zip(names[1:], others, strict=True)
    ]


def distance() -> list[Comparison]:
    first, second = (cv2.resize(mask, (6000, 4000)) > 0 for mask in lesion_like_masks(2, 1000))
    return [Comparison("Signature distance, 6000 × 4000", seconds(lambda: signature_distance(first, second)))]


def main() -> None:
    print_table([*solver(), *training_step(), *distance()])


if __name__ == "__main__":
    main()
