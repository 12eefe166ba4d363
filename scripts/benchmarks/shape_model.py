"""Times SPGNet's shape model and network: `python -m scripts.benchmarks.shape_model [BUSI_DIR] [--paper]`."""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torchvision.ops import roi_align

from monai_shapes.data.cache import cached_pixels
from monai_shapes.data.dataset import open_dataset
from monai_shapes.geometry.landmarks import mask_landmarks
from monai_shapes.geometry.shape_model import fit_shape_model
from monai_shapes.losses.dice_bce import DiceBCELoss
from monai_shapes.losses.spgnet import SPGNetLoss
from monai_shapes.networks.pyramid_unet import PyramidUNet
from monai_shapes.networks.spgnet.network import SPGNet
from monai_shapes.networks.spgnet.refinement import crop_patches

from .timing import Comparison, print_table, seconds


def blobs(count: int, size: int) -> np.ndarray:
    """Masks `(count, size, size)` whose radius is a random Fourier series."""
    axis = np.linspace(-1, 1, size)
    z = axis + 1j * axis[:, None]
    waves = np.stack([wave(k * np.angle(z)) / k for k in range(2, 7) for wave in (np.cos, np.sin)], -1)
    weights = np.random.default_rng(0).normal(0, 0.1, (count, waves.shape[-1]))
    return np.stack([np.abs(z) < 0.5 + waves @ row for row in weights]).astype(np.uint8)


def fitting(masks: np.ndarray, name: str) -> list[Comparison]:
    took = seconds(lambda: fit_shape_model(mask_landmarks(masks, 128)), repeats=1, warm_up=0)
    return [Comparison(f"Shape model of {len(masks)} {name} at {masks.shape[-1]}², 128 points", took)]


def cropping() -> list[Comparison]:
    features, points = torch.rand(4, 64, 128, 128), torch.rand(4, 128, 2)
    boxes = list(128 * torch.cat([points - 1 / 16, points + 1 / 16], -1))
    ours = seconds(lambda: crop_patches(features, points, side=1 / 8, samples=16))
    peer = seconds(lambda: roi_align(features, boxes, 16, sampling_ratio=1, aligned=True))
    return [Comparison("Cropping 4 × 128 patches of 64 × 16²", ours, "torchvision roi_align", peer)]


def training_step(network: nn.Module, loss: nn.Module, label: Tensor, *, repeats: int) -> float:
    network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimizer = torch.optim.AdamW(network.parameters(), fused=True)

    def step() -> None:
        optimizer.zero_grad()
        loss(network(label), label).backward()
        optimizer.step()

    return seconds(step, repeats=repeats)


def network_cost(preset: str, *, batch: int, size: int, repeats: int) -> list[Comparison]:
    masks = blobs(32, size)[:, None]
    label = torch.from_numpy(masks[:batch]).float()
    network = SPGNet(in_channels=1, out_channels=1, pretrained=False, preset=preset)
    network.fit(masks)
    step = training_step(network, SPGNetLoss(), label, repeats=repeats)
    plain = PyramidUNet(in_channels=1, out_channels=1, pretrained=False)
    plain_step = training_step(plain, DiceBCELoss(), label, repeats=repeats)
    network.eval()
    with torch.no_grad():
        mask, contour = (seconds(partial(run, label), repeats=repeats) for run in (network, network.contours))
    work = f"SPGNet `{preset}`, {batch} × {size}²"
    return [
        Comparison(f"{work}: training step", step, "PyramidUNet", plain_step),
        Comparison(f"{work}: mask alone", mask, "with the contour", contour),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("busi_dir", nargs="?", type=Path)
    parser.add_argument("--paper", action="store_true", help="also time the paper's preset")
    options = parser.parse_args()
    comparisons = fitting(blobs(5000, 160), "synthetic masks")
    if options.busi_dir:
        comparisons += fitting(cached_pixels(open_dataset(options.busi_dir), 256)[1][:, 0], "BUSI masks")
    comparisons += cropping() + network_cost("compact", batch=8, size=160, repeats=3)
    if options.paper:
        comparisons += network_cost("paper", batch=1, size=256, repeats=1)
    print_table(comparisons)


if __name__ == "__main__":
    main()
