"""What inference writes for each image, and the tables of measurements and of which masks to review."""

import functools
import math
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from ..data.formats.writing import mask_suffix, write_mask
from ..files import write_json
from ..metrics.regions import count_pieces_and_holes, crop_together
from ..metrics.sizes import OBJECT_COLUMNS, Row
from .predictor import Prediction
from .results import ResultsFolder

ENDINGS = (".png", ".nii.gz", ".npy", ".json")
TABLES = ("review.csv", "measurements.csv", "objects.csv")
# Whether each column ascends, so that the most doubtful masks come first.
REVIEW_ORDER = {"disagreement": False, "unlike_training": False, "expected_dice": True}


class PredictionWriter:
    """Writes `<structure>/<case>` as a mask and, if asked, as `.npy` probabilities and a `.json` contour."""

    def __init__(
        self, *, output_dir: Path, structures: Sequence[str], save_probabilities: bool, save_contours: bool
    ) -> None:
        self.output = ResultsFolder(Path(output_dir))
        self.review, self.measurements, self.objects = self.tables = [self.output.root / t for t in TABLES]
        self.structures = structures
        self.save_probabilities, self.save_contours = save_probabilities, save_contours
        self.rows: dict[Path, list[Row]] = {table: [] for table in self.tables}

    def claim(self, images: dict[str, Path], *, channel_files: int = 1) -> dict[str, Path]:
        """The images by the names that their results get here. Stops at a file that must stay."""
        return self.output.claim(images, self._paths, tables=self.tables, channel_files=channel_files)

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
        self.rows[self.review] += [_review_row(case, name, prediction) for name in prediction.structures]
        self.rows[self.measurements] += prediction.sizes.rows(case=case)
        self.rows[self.objects] += prediction.sizes.object_rows(case=case)

    def write_tables(self) -> None:
        """Rows of other images predicted into this folder stay."""
        if not (review := pd.DataFrame(self.rows[self.review])).empty:
            merge = functools.partial(self.output.merge_table, replacing=review[["case", "structure"]])
            merge(self.review, review, ascending=REVIEW_ORDER)
            merge(self.measurements, pd.DataFrame(self.rows[self.measurements]))
            merge(self.objects, pd.DataFrame(self.rows[self.objects], columns=["case", *OBJECT_COLUMNS]))

    def remarks(self) -> list[str]:
        unlike = {row["case"] for row in self.rows[self.review] if row["unlike_training"] == 1}
        units = Counter({row["case"]: row["unit"] for row in self.rows[self.measurements]}.values())
        remarks = []
        if unlike:
            remarks.append(
                f"{len(unlike)} of {units.total()} images are unlike any in training, such as {min(unlike)}. "
                "Do not trust their masks: see `unlike_training`."
            )
        if units["px"]:
            remarks.append(f"{units['px']} images have no known `spacing`, and are measured in pixels.")
        return remarks

    def _paths(self, case: str) -> list[Path]:
        return [
            self.output.root / structure / f"{case}{end}" for structure in self.structures for end in ENDINGS
        ]


def _review_row(case: str, structure: str, prediction: Prediction) -> Row:
    mask, spacing, unlike = prediction.masks[structure], prediction.scan.spacing, prediction.unlike_training
    area, (pieces, holes) = np.count_nonzero(mask), count_pieces_and_holes(crop_together(mask, mask)[0])
    return {
        "case": case,
        "structure": structure,
        "disagreement": prediction.disagreement[structure],
        "area_pixels": area,
        "area_mm2": area * math.prod(spacing) if spacing else math.nan,
        "pieces": pieces,
        "holes": holes,
        "expected_dice": prediction.expected_dice[structure],
        "unlike_training": math.nan if unlike is None else int(unlike),
    }
