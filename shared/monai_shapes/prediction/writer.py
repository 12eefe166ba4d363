"""What inference writes for each image, and the table that says which masks to review first."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..data.formats.writing import mask_suffix, write_mask
from ..files import write_json
from ..metrics.regions import count_pieces_and_holes, crop_together
from .predictor import Prediction
from .results import ResultsFolder

ENDINGS = (".png", ".nii.gz", ".npy", ".json")


class PredictionWriter:
    """Writes `<structure>/<case>` as a mask and, if asked, as `.npy` probabilities and a `.json` contour."""

    def __init__(
        self, *, output_dir: Path, structures: Sequence[str], save_probabilities: bool, save_contours: bool
    ) -> None:
        self.output = ResultsFolder(Path(output_dir))
        self.table = self.output.root / "review.csv"
        self.structures = structures
        self.save_probabilities, self.save_contours = save_probabilities, save_contours
        self.rows: list[dict[str, Any]] = []

    def claim(self, images: dict[str, Path], *, channel_files: int = 1) -> dict[str, Path]:
        """The images by the names that their results get here. Stops at a file that must stay."""
        return self.output.claim(images, self._paths, tables=[self.table], channel_files=channel_files)

    def __call__(self, case: str, prediction: Prediction) -> None:
        scan = prediction.scan
        for index, (structure, mask) in enumerate(prediction.masks.items()):
            stem = self.output.root / structure / case
            with self.output.writing(Path(f"{stem}{mask_suffix(scan)}")) as partial:
                write_mask(mask, scan, partial)
            if self.save_probabilities:
                with self.output.writing(Path(f"{stem}.npy")) as partial:
                    np.save(partial, prediction.probabilities[structure].astype(np.float16))
            if prediction.votes.contours is not None:
                points = prediction.plan.native_points(
                    prediction.votes.contours[index], scan.shape, scan.axes
                )
                with self.output.writing(Path(f"{stem}.json")) as partial:
                    write_json(partial, {"points_xy": points.round(2).tolist() if mask.any() else []})
            area, (pieces, holes) = (
                np.count_nonzero(mask),
                count_pieces_and_holes(crop_together(mask, mask)[0]),
            )
            self.rows.append(
                {
                    "case": case,
                    "structure": structure,
                    "disagreement": prediction.disagreement[structure],
                    "area_pixels": area,
                    "area_mm2": area * math.prod(scan.spacing) if scan.spacing else math.nan,
                    "pieces": pieces,
                    "holes": holes,
                }
            )

    def write_review_table(self) -> Path:
        """Most doubtful first. Rows of other images predicted into this folder stay."""
        if self.rows:
            table = pd.DataFrame(self.rows)
            self.output.merge_table(self.table, table, keys=["case", "structure"], descending="disagreement")
        return self.table

    def _paths(self, case: str) -> list[Path]:
        return [
            self.output.root / structure / f"{case}{end}" for structure in self.structures for end in ENDINGS
        ]
