"""Scoring masks at native size, beside MONAI's metrics: python -m scripts.benchmarks.scoring"""

import math
from functools import partial

import cv2
import numpy as np
import torch
from monai import metrics

from monai_shapes.metrics.regions import crop_together, dice
from monai_shapes.metrics.scores import SURFACE_TOLERANCE, score_masks
from monai_shapes.metrics.surfaces import SurfaceDistances

from .timing import Comparison, print_table, seconds

SIZES = ((128, 128), (512, 512), (2048, 2048), (4000, 6000))
SPACING = (0.2, 0.3)


def lesion(height: int, width: int, *, phase: float) -> np.ndarray:
    """A lobed shape that covers a fifth of the image."""
    angle = np.linspace(0, 2 * np.pi, 720, endpoint=False)
    radius = 0.25 + 0.03 * np.sin(3 * angle + phase) + 0.01 * np.sin(11 * angle + 5 * phase)
    outline = (0.5 + radius[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])) * (width, height)
    return cv2.fillPoly(np.zeros((height, width), np.uint8), [outline.astype(np.int32)], (1,)).view(bool)


def our_dice_and_hd95(prediction: np.ndarray, truth: np.ndarray) -> list[float]:
    cropped = crop_together(prediction, truth)
    return [dice(*cropped), SurfaceDistances.between(*cropped, spacing=SPACING).hd95()]


def our_scores(prediction: np.ndarray, truth: np.ndarray) -> list[float]:
    """A whole row of scores.csv is computed. The values that MONAI has too are returned."""
    (row,) = score_masks(prediction[None], truth[None], spacing=SPACING, grid_size=128)
    return [row[name] for name in ("dice", "hd95", "iou", "mean_surface_distance", "surface_dice")]


def monai_dice_and_hd95(prediction: torch.Tensor, truth: torch.Tensor) -> list[float]:
    hd95 = metrics.HausdorffDistanceMetric(include_background=True, percentile=95)
    return [float(metrics.DiceMetric()(prediction, truth)), float(hd95(prediction, truth, spacing=SPACING))]


def monai_scores(prediction: torch.Tensor, truth: torch.Tensor) -> list[float]:
    tolerance = SURFACE_TOLERANCE * math.hypot(*np.multiply(truth.shape[2:], SPACING))
    surfaces = (
        metrics.SurfaceDistanceMetric(include_background=True, symmetric=True),
        metrics.SurfaceDiceMetric([tolerance], include_background=True),
    )
    return [
        *monai_dice_and_hd95(prediction, truth),
        float(metrics.MeanIoU()(prediction, truth)),
        *(float(metric(prediction, truth, spacing=SPACING)) for metric in surfaces),
    ]


def scoring() -> list[Comparison]:
    contests = [
        ("Dice and HD95", our_dice_and_hd95, "MONAI's Dice and HD95", monai_dice_and_hd95),
        (
            "Every column of scores.csv",
            our_scores,
            "MONAI's Dice, IoU and three surface metrics",
            monai_scores,
        ),
    ]
    comparisons = []
    for work, ours, peer_name, peer in contests:
        for height, width in SIZES:
            masks = [lesion(height, width, phase=phase) for phase in (0.0, 0.6)]
            our_call = partial(ours, *masks)
            peer_call = partial(peer, *(torch.from_numpy(mask)[None, None] for mask in masks))
            np.testing.assert_allclose(our_call(), peer_call(), rtol=1e-5)
            repeats = 21 if height <= 512 else 3
            our_time, peer_time = (
                seconds(call, repeats=repeats, warm_up=0) for call in (our_call, peer_call)
            )
            comparisons.append(Comparison(f"{work}, {width} × {height}", our_time, peer_name, peer_time))
    return comparisons


def main() -> None:
    print_table(scoring())


if __name__ == "__main__":
    main()
