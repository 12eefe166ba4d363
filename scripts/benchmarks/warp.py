"""The conformal warp: its error against the closed form, and its speed beside MONAI's RandAffined.

python -m scripts.benchmarks.warp
"""

from functools import partial

import numpy as np
import torch
from monai.data import MetaTensor
from monai.transforms import Compose, RandAdjustContrastd, RandAffined, RandFlipd, RandScaleIntensityd
from scipy import special

from monai_shapes.geometry.conformal import conformal_warp
from monai_shapes.transforms.augmentation import BatchAugmentation
from monai_shapes.transforms.conformal import RandConformald, draw_warps

from .timing import Comparison, print_table, seconds

KEYS = ("image", "label")
MODES = ("bilinear", "nearest")
K = special.ellipk(0.5)
OMEGA = np.exp(0.25j * np.pi)


def exact_to_disc(z: np.ndarray) -> np.ndarray:
    """f by Jacobi's sd of a complex argument, which the package does not use."""
    u = OMEGA * K * z / np.sqrt(2)
    (s, c, d, _), (s1, c1, d1, _) = special.ellipj(u.real, 0.5), special.ellipj(u.imag, 0.5)
    return (s * d1 + 1j * c * d * s1 * c1) / (d * c1 * d1 - 0.5j * s * c * s1) / (np.sqrt(2) * OMEGA)


def exact_to_square(w: np.ndarray) -> np.ndarray:
    """f⁻¹ by Carlson's integral, which the package does not use."""
    return 2 / K * w * special.elliprf(1 + 1j * w**2, 1 - 1j * w**2, 1)


def largest_error(height: int, width: int, alpha: complex, angle: float) -> float:
    """In pixels. Warping an image of its own coordinates shows where each pixel came from."""
    y, x = np.mgrid[:height, :width]
    w = np.exp(-1j * angle) * exact_to_disc((2 * x + 1) / width - 1 + 1j * ((2 * y + 1) / height - 1))
    z = exact_to_square((w + alpha) / (1 + np.conj(alpha) * w))
    true_x = np.clip(((z.real + 1) * width - 1) / 2, 0, width - 1)
    true_y = np.clip(((z.imag + 1) * height - 1) / 2, 0, height - 1)
    found_x, found_y = conformal_warp(torch.tensor(np.stack([x, y])).float(), alpha, angle).numpy()
    return float(np.hypot(found_x - true_x, found_y - true_y).max())


def print_errors() -> None:
    """Random warps, and the hardest ones: those that take a corner almost onto a corner."""
    hardest = [(1e-6, 0.0), (0, np.pi / 2), (0.3 * OMEGA, np.pi), (-0.6 * OMEGA, 0.0)]
    print("| Side | Warps | Largest error |\n|---|---|---|")
    for side, count in ((256, 46), (1024, 2)):
        drawn = zip(
            *draw_warps(np.random.RandomState(0), count, max_alpha=0.6, max_rotation=180), strict=True
        )
        errors = [largest_error(side, side, *warp) for warp in [*hardest, *drawn]]
        print(f"| {side} | {len(errors)} | {max(errors):.4f} px |", flush=True)


def _sample(channels: int, side: int) -> dict[str, MetaTensor]:
    image = torch.rand(channels, side, side)
    return {"image": MetaTensor(image), "label": MetaTensor((image[:1] > 0.5).float())}


def _rand_affined(side: int, *, cache_grid: bool) -> RandAffined:
    return RandAffined(
        KEYS,
        spatial_size=(side, side),
        prob=1,
        rotate_range=np.pi,
        scale_range=0.2,
        mode=MODES,
        padding_mode="border",
        cache_grid=cache_grid,
    ).set_random_state(0)


def one_sample() -> list[Comparison]:
    """An image and its label, against RandAffined with its default grid and with its cached one."""
    comparisons = []
    for channels, side, repeats in ((1, 64, 200), (1, 256, 100), (3, 256, 100), (1, 1024, 15), (3, 1024, 15)):
        sample = _sample(channels, side)
        warp = RandConformald(KEYS, prob=1, mode=MODES).set_random_state(0)
        ours = seconds(partial(warp, sample), repeats=repeats)
        for name, cache_grid in (("RandAffined", False), ("RandAffined, cache_grid", True)):
            peer = seconds(partial(_rand_affined(side, cache_grid=cache_grid), sample), repeats=repeats)
            comparisons.append(
                Comparison(f"RandConformald, {channels} × {side}² and label", ours, name, peer)
            )
    return comparisons


def one_batch() -> list[Comparison]:
    """All the training augmentation, against MONAI's nearest per-sample chain, which has no warp."""
    samples = [_sample(1, 256) for _ in range(8)]
    batch = {key: torch.stack([sample[key].as_tensor() for sample in samples]) for key in KEYS}
    chain = Compose(
        [
            RandFlipd(KEYS, prob=0.5, spatial_axis=1),
            _rand_affined(256, cache_grid=True),
            RandAdjustContrastd("image", prob=1, gamma=(0.7, 1.4)),
            RandScaleIntensityd("image", factors=0.2, prob=1),
        ]
    ).set_random_state(0)
    augment = BatchAugmentation(mirror=True, max_rotation=180).set_random_state(0)
    ours, peer = seconds(partial(augment, batch), repeats=30), seconds(partial(chain, samples), repeats=30)
    return [
        Comparison("BatchAugmentation, 8 × 256² and labels", ours, "flip, RandAffined, gamma, gain", peer)
    ]


def main() -> None:
    print_errors()
    print()
    print_table(one_sample() + one_batch())


if __name__ == "__main__":
    main()
