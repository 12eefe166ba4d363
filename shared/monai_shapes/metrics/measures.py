"""The measures that are taken for each image and then averaged: their names, titles and directions."""

from dataclasses import dataclass

import pandas as pd


@dataclass(frozen=True)
class Measure:
    title: str
    higher_is_better: bool
    decimals: int = 3


MEASURES = {
    "dice": Measure("Dice", True),
    "iou": Measure("IoU", True),
    "sensitivity": Measure("Sensitivity", True),
    "precision": Measure("Precision", True),
    "hd95": Measure("HD95", False, 1),
    "accuracy": Measure("Accuracy", True),
    "hd95_grid": Measure("HD95 on the training grid", False, 1),
    "mean_surface_distance": Measure("Mean surface distance", False, 1),
    "surface_dice": Measure("Surface Dice", True),
    "cl_dice": Measure("clDice", True),
    "signature_distance": Measure("Signature distance", False, 4),
    "shape_fault": Measure("Shape faults", False),
    "dice_largest_piece": Measure("Dice of the largest piece", True),
    "dice_fill_holes": Measure("Dice with holes filled", True),
    "dice_cleaned": Measure("Dice after both", True),
}


def measures_in(scores: pd.DataFrame) -> list[str]:
    """All but clDice, which is only taken of thin structures, and then that too."""
    return [name for name in MEASURES if name != "cl_dice" or (name in scores and scores[name].notna().any())]


# These are in millimetres where the image's spacing is known, and else in its pixels.
DISTANCES = ("hd95", "mean_surface_distance")
