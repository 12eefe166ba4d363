"""Every score of one image: the columns of scores.csv."""

import math
from collections.abc import Callable

import cv2
import numpy as np

from ..geometry.pieces import clean_mask
from .centrelines import cl_dice
from .measures import MEASURES
from .regions import count_pieces_and_holes, crop_together, dice
from .surfaces import SurfaceDistances

# Of the image's diagonal, so that the surface Dice does not depend on the resolution.
SURFACE_TOLERANCE = 0.01


def score_masks(
    prediction: np.ndarray,
    truth: np.ndarray,
    *,
    spacing: tuple[float, float] | None,
    grid_size: int,
    ignored: np.ndarray | None = None,
    thin: bool = False,
    signature_distance: Callable[[np.ndarray, np.ndarray], float] | None = None,
) -> list[dict[str, float]]:
    """Score `(S, H, W)` boolean masks of native size, giving one row for each structure.

    `spacing` is the millimetres between rows and between columns, if known; `grid_size` is the side of the
    training grid. Where the truth is empty every measure is NaN, and only the counts are filled in.
    The pixels in `ignored` `(H, W)` count in nothing. `thin` adds clDice. The one measure that needs PyTorch,
    `signature_distance`, is taken if it is passed in.
    """
    prediction, truth = np.asarray(prediction, dtype=bool), np.asarray(truth, dtype=bool)
    if prediction.shape != truth.shape or truth.ndim != 3:
        raise ValueError(f"Masks must share one (S, H, W) shape, not {prediction.shape} and {truth.shape}.")
    counted = truth[0].size
    if ignored is not None:
        prediction, truth, counted = prediction & ~ignored, truth & ~ignored, counted - int(ignored.sum())
    rows = [_score(*pair, spacing, grid_size, counted) for pair in zip(prediction, truth, strict=True)]
    for row, *pair in zip(rows, prediction, truth, strict=True):
        if thin and row["true_pixels"]:
            row["cl_dice"] = cl_dice(*crop_together(*pair))
        if signature_distance:
            row["signature_distance"] = signature_distance(*pair)
    return rows


def _score(
    prediction: np.ndarray,
    truth: np.ndarray,
    spacing: tuple[float, float] | None,
    grid_size: int,
    counted_pixels: int,
) -> dict[str, float]:
    cropped = crop_together(prediction, truth)
    counts = _counts(*cropped)
    row = dict.fromkeys(MEASURES, math.nan) | {"in_mm": int(spacing is not None)} | counts
    if not counts["true_pixels"]:
        return row

    step = (1.0, 1.0) if spacing is None else spacing
    diagonal = math.hypot(truth.shape[0] * step[0], truth.shape[1] * step[1])
    row |= _overlap(counts, counted_pixels) | _dice_after_cleaning(*cropped, counts)
    row["shape_fault"] = int(
        counts["pieces"] != counts["true_pieces"] or counts["holes"] != counts["true_holes"]
    )
    if counts["missed"]:
        return row | {
            "hd95": diagonal,
            "hd95_grid": math.hypot(grid_size, grid_size),
            "mean_surface_distance": diagonal,
            "surface_dice": 0.0,
        }
    distances = SurfaceDistances.between(*cropped, spacing=step)
    return row | {
        "hd95": distances.hd95(),
        "hd95_grid": SurfaceDistances.between(
            _on_grid(prediction, grid_size), _on_grid(truth, grid_size)
        ).hd95(),
        "mean_surface_distance": distances.mean(),
        "surface_dice": distances.share_within(SURFACE_TOLERANCE * diagonal),
    }


def _counts(prediction: np.ndarray, truth: np.ndarray) -> dict[str, int]:
    predicted, true = int(np.count_nonzero(prediction)), int(np.count_nonzero(truth))
    pieces, holes = count_pieces_and_holes(prediction)
    true_pieces, true_holes = count_pieces_and_holes(truth)
    return {
        "missed": int(true > 0 and predicted == 0),
        "false_alarm": int(true == 0 and predicted > 0),
        "pieces": pieces,
        "holes": holes,
        "true_pieces": true_pieces,
        "true_holes": true_holes,
        "predicted_pixels": predicted,
        "true_pixels": true,
        "overlap_pixels": int(np.count_nonzero(prediction & truth)),
    }


def _overlap(counts: dict[str, int], image_pixels: int) -> dict[str, float]:
    shared, total = counts["overlap_pixels"], counts["predicted_pixels"] + counts["true_pixels"]
    return {
        "dice": 2 * shared / total,
        "iou": shared / (total - shared),
        "sensitivity": shared / counts["true_pixels"],
        "precision": shared / max(counts["predicted_pixels"], 1),
        "accuracy": 1 - (total - 2 * shared) / image_pixels,
    }


def _dice_after_cleaning(
    prediction: np.ndarray, truth: np.ndarray, counts: dict[str, int]
) -> dict[str, float]:
    has_holes = counts["holes"] > 0
    largest = clean_mask(prediction, largest_piece=counts["pieces"] > 1)
    return {
        "dice_largest_piece": dice(largest, truth),
        "dice_fill_holes": dice(clean_mask(prediction, fill_holes=has_holes), truth),
        "dice_cleaned": dice(clean_mask(largest, fill_holes=has_holes), truth),
    }


def _on_grid(mask: np.ndarray, size: int) -> np.ndarray:
    """Nearest-neighbour resizing. A mask that falls between the samples keeps the cells that it lies in."""
    resized = cv2.resize(mask.view(np.uint8), (size, size), interpolation=cv2.INTER_NEAREST_EXACT).view(bool)
    if not resized.any():
        rows, columns = np.nonzero(mask)
        resized[rows * size // mask.shape[0], columns * size // mask.shape[1]] = True
    return resized
