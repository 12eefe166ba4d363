"""Repeat the conformal paper's experiment: count discs after training on ten images.

python -m scripts.studies.disc_counting runs/disc_counting

Each finished training is saved at once, and a second start does only what is missing.
"""

import argparse
import math
from collections.abc import Callable
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from scipy import stats
from torch import Tensor, nn
from torch.nn import functional as F

from monai_shapes.files import read_json, write_json
from monai_shapes.geometry.conformal import conformal_warp
from monai_shapes.geometry.conformal_grid import pixel_centres

SIZE = 128
PIXELS = pixel_centres(SIZE) + 1j * pixel_centres(SIZE)[:, None]
BATCH_SIZE = 32
COUNTS = range(1, 11)
PAPERS_GAIN = 1.743 - 2.381
WARPS = ((0.1 + 0.1j, math.pi / 3), (0.1 + 0.3j, math.pi), (0.3 + 0.3j, 3 * math.pi / 2))


def draw_discs(count: int, rng: np.random.Generator) -> Tensor:
    """A white (1, 128, 128) image with `count` black discs."""
    centres: list[complex] = []
    while len(centres) < count:
        candidates = rng.uniform(-0.7, 0.7, (200, 2)) @ np.array([1, 1j])
        free = candidates[(np.abs(candidates[:, None] - np.array(centres)) >= 0.4).all(axis=1)]
        centres = [*centres, free[0]] if len(free) else []  # no room is left: start again
    distances = (PIXELS[..., None] - torch.tensor(centres)).abs()
    return (distances > torch.tensor(rng.uniform(0.10, 0.17, count))).all(dim=-1).float()[None]


def draw_set(copies: int, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
    counts = list(COUNTS) * copies
    return torch.stack([draw_discs(count, rng) for count in counts]), torch.tensor(counts).float()


def rotate(images: Tensor, angle: float) -> Tensor:
    """Rotate on a white background, shrinking so that nothing is cropped."""
    points = PIXELS * np.exp(-1j * angle) * (abs(math.cos(angle)) + abs(math.sin(angle)))
    grid = torch.view_as_real(points).float().expand(len(images), -1, -1, -1)
    return 1 - F.grid_sample(1 - images, grid, align_corners=False)


AUGMENTATIONS: dict[str, Callable[[Tensor], list[Tensor]]] = {
    "none": lambda images: [],
    "copies": lambda images: [images] * len(WARPS),  # as many steps as the others, and nothing new
    "rotation": lambda images: [rotate(images, angle) for _, angle in WARPS],
    "conformal": lambda images: [conformal_warp(images, alpha, angle) for alpha, angle in WARPS],
}


def counting_network() -> nn.Module:
    """The paper's layers, with Keras's defaults: no padding, Glorot weights and zero biases."""
    layers: list[nn.Module] = []
    for before, width in ((1, 16), (16, 32), (32, 64), (64, 128)):
        layers += [nn.Conv2d(before, width, 3), nn.ReLU(inplace=True)]
        layers += [nn.Conv2d(width, width, 3), nn.MaxPool2d(2), nn.ReLU(inplace=True)]
    layers.append(nn.Flatten())
    for before, width in ((128 * 4 * 4, 128), (128, 64), (64, 32)):
        layers += [nn.Linear(before, width), nn.ReLU(inplace=True)]
    network = nn.Sequential(*layers, nn.Linear(32, 1), nn.Flatten(0))
    for layer in network:
        if isinstance(layer, nn.Conv2d | nn.Linear):
            nn.init.xavier_uniform_(layer.weight)
            nn.init.zeros_(layer.bias)
    return network.to(memory_format=torch.channels_last)


def train(images: Tensor, counts: Tensor, *, epochs: int) -> nn.Module:
    network = counting_network().to(images.device)
    optimiser = torch.optim.Adam(network.parameters(), lr=1e-3, eps=1e-7, fused=True)
    for _ in range(epochs):
        for batch in torch.randperm(len(images)).split(BATCH_SIZE):
            optimiser.zero_grad()
            F.mse_loss(network(images[batch]), counts[batch]).backward()
            optimiser.step()
    return network


def ink_line(images: Tensor, counts: Tensor) -> Callable[[Tensor], Tensor]:
    """The least-squares line from the black area to the count: what one gets without counting."""
    slope, intercept = np.polyfit(images.mean((1, 2, 3)), counts, 1)
    return lambda others: slope * others.mean((1, 2, 3)) + intercept


def run_trial(augmentation: str, *, seed: int, epochs: int, device: str = "cpu") -> dict[str, float]:
    """A seed fixes the images and the first weights, so the augmentations are paired."""
    rng = np.random.default_rng(seed)
    (images, counts), (test_images, test_counts) = draw_set(1, rng), draw_set(16, rng)
    versions = [images, *AUGMENTATIONS[augmentation](images)]
    images, counts = torch.cat(versions), counts.repeat(len(versions))
    torch.manual_seed(seed)
    network = train(images.to(device), counts.to(device), epochs=epochs).requires_grad_(False)
    errors = (
        torch.cat([network(each.to(device)).cpu() for each in test_images.split(BATCH_SIZE)]) - test_counts
    )
    line_errors = ink_line(images, counts)(test_images) - test_counts
    return {
        "test error": errors.square().mean().item(),
        "of the line": line_errors.square().mean().item(),
        "correlation": float(np.corrcoef(errors, line_errors)[0, 1]),
    }


def print_errors(trials: pd.DataFrame) -> None:
    by_arm = trials.drop(columns="seed").groupby("augmentation", sort=False)
    print(by_arm.agg(["mean", "std"]).round(2).to_string())
    errors = trials.pivot(index="seed", columns="augmentation", values="test error")
    for other in errors.columns.drop("conformal"):
        low, high = stats.ttest_rel(errors["conformal"], errors[other]).confidence_interval()
        differences = errors["conformal"] - errors[other]
        print(
            f"conformal − {other}: {differences.mean():+.2f} (95% interval {low:+.2f} to {high:+.2f}). "
            f"{(differences <= PAPERS_GAIN).sum()} of {len(errors)} seeds gain as much as the paper."
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("output_dir", type=Path)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--epochs", type=int, default=130)
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    torch.set_flush_denormal(True)  # tiny gradients otherwise slow the CPU down

    trials = []
    for seed, augmentation in product(range(options.seeds), AUGMENTATIONS):
        if not (
            path := options.output_dir / f"{augmentation}_seed{seed}_epochs{options.epochs}.json"
        ).exists():
            write_json(path, run_trial(augmentation, seed=seed, epochs=options.epochs, device=options.device))
        trials.append({"seed": seed, "augmentation": augmentation} | read_json(path))
    print_errors(pd.DataFrame(trials))


if __name__ == "__main__":
    main()
