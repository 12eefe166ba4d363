"""Every score of one image, volume or loop: the columns of scores.csv."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from statistics import fmean

import cv2
import numpy as np

from ..data.formats.slicing import Frames
from ..geometry.pieces import clean_mask
from .centrelines import cl_dice
from .measures import MEASURES
from .regions import count_pieces_and_holes, crop_together, dice
from .surfaces import SurfaceDistances

# Of the image's diagonal, so that the surface Dice does not depend on the resolution.
SURFACE_TOLERANCE = 0.01
CLEANINGS = {
    "dice_largest_piece": {"largest_piece": True},
    "dice_fill_holes": {"fill_holes": True},
    "dice_cleaned": {"largest_piece": True, "fill_holes": True},
}

Row = dict[str, float]
Distance = Callable[[np.ndarray, np.ndarray], float]


def score_masks(
    prediction: np.ndarray,
    truth: np.ndarray,
    *,
    spacing: Sequence[float] | None,
    grid_size: int,
    ignored: np.ndarray | None = None,
    frames: Frames | None = None,
    thin: bool = False,
    signature_distance: Distance | None = None,
) -> list[Row]:
    """Score boolean masks `(S, H, W)` or `(S, Z, H, W)` of native size, giving one row for each structure.

    `spacing` is the millimetres along each axis, if known; `grid_size` is the side of the training grid.
    Where the truth is empty every measure is NaN, and only the counts are filled in. The pixels in `ignored`
    count in nothing. A stack is scored in 3D, or else on its `frames`. `thin` adds clDice. The one measure
    that needs PyTorch, `signature_distance`, is taken of 2D masks if it is passed in.
    """
    prediction, truth = np.asarray(prediction, dtype=bool), np.asarray(truth, dtype=bool)
    if prediction.shape != truth.shape or truth.ndim not in (3, 4):
        raise ValueError(f"Masks must share one (S, H, W) shape, not {prediction.shape} and {truth.shape}.")

    def scored(mask: np.ndarray) -> np.ndarray:
        mask = mask if ignored is None else mask & ~ignored
        return frames.of(mask) if frames else mask

    counted = int(np.count_nonzero(scored(np.ones(truth.shape[1:], bool))))
    spacing = frames.spacing(spacing) if frames else spacing
    score = partial(_score, spacing=spacing, grid_size=grid_size, thin=thin, distance=signature_distance)
    rows = []
    for whole, true in zip(prediction, map(scored, truth), strict=True):
        row = _pooled(list(map(score, scored(whole), true))) if frames else score(scored(whole), true)
        for name, steps in CLEANINGS.items() if frames and row["true_pixels"] else ():
            row[name] = dice(
                scored(clean_mask(whole, by_frame=bool(frames and frames.is_loop), **steps)), true
            )
        rows.append(row | _overlap(row, counted) if row["true_pixels"] else row)
    return rows


def _score(
    prediction: np.ndarray,
    truth: np.ndarray,
    *,
    spacing: Sequence[float] | None,
    grid_size: int,
    thin: bool,
    distance: Distance | None,
) -> Row:
    cropped = crop_together(prediction, truth)
    counts = _counts(*cropped)
    row = dict.fromkeys(MEASURES, math.nan) | {"in_mm": int(spacing is not None)} | counts
    if not counts["true_pixels"]:
        return row

    step = spacing or (1.0,) * truth.ndim
    diagonal = math.hypot(*np.multiply(truth.shape, step))
    row |= _dice_after_cleaning(*cropped, counts)
    row["shape_fault"] = int(
        counts["pieces"] != counts["true_pieces"] or counts["holes"] != counts["true_holes"]
    )
    if thin:
        row["cl_dice"] = cl_dice(*cropped)
    if counts["missed"]:
        return row | {
            "hd95": diagonal,
            "hd95_grid": math.hypot(*[grid_size] * truth.ndim),
            "mean_surface_distance": diagonal,
            "surface_dice": 0.0,
        }
    distances = SurfaceDistances.between(*cropped, spacing=step)
    if truth.ndim == 2:
        on_grid = SurfaceDistances.between(_on_grid(prediction, grid_size), _on_grid(truth, grid_size))
        row["signature_distance"] = distance(prediction, truth) if distance else math.nan
    else:
        on_grid = SurfaceDistances.between(*cropped, spacing=[grid_size / side for side in truth.shape])
    return row | {
        "hd95": distances.hd95(),
        "hd95_grid": on_grid.hd95(),
        "mean_surface_distance": distances.mean(),
        "surface_dice": distances.share_within(SURFACE_TOLERANCE * diagonal),
    }


def _pooled(frames: list[Row]) -> Row:
    """Counts are added up, so that whatever is marked in a frame without the structure lowers the Dice.

    A measure of outlines is the mean over the frames that hold the structure.
    """
    row = {name: sum(frame[name] for frame in frames) for name in frames[0]} | {"in_mm": frames[0]["in_mm"]}
    for name in MEASURES:
        known = [frame[name] for frame in frames if not math.isnan(frame[name])]
        row[name] = fmean(known) if known else math.nan
    predicted, true = row["predicted_pixels"], row["true_pixels"]
    if true:
        row["shape_fault"] = int(any(frame["shape_fault"] == 1 or frame["false_alarm"] for frame in frames))
    return row | {"missed": int(true > 0 and predicted == 0), "false_alarm": int(true == 0 and predicted > 0)}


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


def _overlap(counts: Row, image_pixels: int) -> dict[str, float]:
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
