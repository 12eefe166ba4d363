"""What inference writes for each image, and the tables of measurements and of which masks to review."""

import functools
import math
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..data.formats.dicom_seg import write_dicom_seg
from ..data.formats.scan import LOOP
from ..data.formats.writing import mask_suffix, write_mask
from ..files import write_json
from ..metrics.regions import count_pieces_and_holes
from ..metrics.sizes import Row, object_table
from .predictor import Prediction
from .results import ResultsFolder

ENDINGS = (".png", ".nii.gz", ".npy", ".json")
TABLES = ("review.csv", "measurements.csv", "objects.csv")
# Whether each column ascends, so that the most doubtful masks come first.
REVIEW_ORDER = {"disagreement": False, "unlike_training": False, "expected_dice": True}


class PredictionWriter:
    """Writes `<structure>/<case>` as a mask and, if asked, as `.npy` probabilities and a `.json` contour.

    With `output_format` "dicom_seg", one `<case>.seg.dcm` takes the place of the masks.
    """

    def __init__(
        self,
        *,
        output_dir: Path,
        structures: Sequence[str],
        save_probabilities: bool,
        save_contours: bool,
        output_format: str = "mask",
    ) -> None:
        self.output = ResultsFolder(Path(output_dir))
        self.review, self.measurements, self.objects = self.tables = [self.output.root / t for t in TABLES]
        self.structures = structures
        self.save_probabilities, self.save_contours = save_probabilities, save_contours
        self.as_dicom_seg = output_format == "dicom_seg"
        self.rows: dict[Path, list[Row]] = {table: [] for table in self.tables}

    def claim(self, images: dict[str, Path], *, channel_files: int = 1) -> dict[str, Path]:
        """The images by the names that their results get here. Stops at a file that must stay."""
        return self.output.claim(images, self._paths, tables=self.tables, channel_files=channel_files)

    def __call__(self, case: str, prediction: Prediction) -> None:
        scan = prediction.scan
        if self.as_dicom_seg:
            with self.output.writing(self._seg_path(case)) as partial:
                write_dicom_seg(prediction.masks, scan, partial)
        for index, (structure, mask) in enumerate(prediction.masks.items()):
            stem = self.output.root / structure / case
            if not self.as_dicom_seg:
                with self.output.writing(Path(f"{stem}{mask_suffix(scan)}")) as partial:
                    write_mask(mask, scan, partial)
            if self.save_probabilities:
                with self.output.writing(Path(f"{stem}.npy")) as partial:
                    np.save(partial, prediction.probability(index).astype(np.float16))
            if prediction.votes.contours is not None:
                with self.output.writing(Path(f"{stem}.json")) as partial:
                    write_json(partial, _contours(prediction.votes.contours[index], mask, prediction))
        self.rows[self.review] += [_review_row(case, name, prediction) for name in prediction.structures]
        self.rows[self.measurements] += prediction.sizes.rows(case=case)
        self.rows[self.objects] += prediction.sizes.object_rows(case=case)

    def write_tables(self) -> None:
        """Rows of other images predicted into this folder stay."""
        if not (review := pd.DataFrame(self.rows[self.review])).empty:
            merge = functools.partial(self.output.merge_table, replacing=review[["case", "structure"]])
            merge(self.review, review, ascending=REVIEW_ORDER)
            merge(self.measurements, pd.DataFrame(self.rows[self.measurements]))
            merge(self.objects, object_table(self.rows[self.objects], "case"))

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
        masks = [self.output.root / name / f"{case}{end}" for name in self.structures for end in ENDINGS]
        return [*masks, self._seg_path(case)]

    def _seg_path(self, case: str) -> Path:
        return self.output.root / f"{case}.seg.dcm"


def _contours(contours: np.ndarray, mask: np.ndarray, prediction: Prediction) -> dict[str, Any]:
    """One contour for an image, or one for each slice of a stack that holds a mask."""
    plan, slicing = prediction.plan, prediction.plan.slicing(*prediction.scan.dimensions)

    def points(contour: np.ndarray) -> list[list[float]]:
        return plan.native_points(contour, slicing.shape, slicing.axes).round(2).tolist()

    if slicing.axis is None:
        return {"points_xy": points(contours) if mask.any() else []}
    drawn = sorted((slicing.stored_index(i), i) for i, own in enumerate(slicing.of_pixels(mask)) if own.any())
    slices = [{"index": stored, "points_xy": points(contours[index])} for stored, index in drawn]
    return {"axis": slicing.axis, "slices": slices}


def _review_row(case: str, structure: str, prediction: Prediction) -> Row:
    mask, scan, unlike = prediction.masks[structure], prediction.scan, prediction.unlike_training
    area, (pieces, holes) = np.count_nonzero(mask), count_pieces_and_holes(mask, by_frame=scan.stack == LOOP)
    return {
        "case": case,
        "structure": structure,
        "disagreement": prediction.disagreement[structure],
        "area_pixels": area,
        "area_mm2": area * math.prod(scan.spacing) if scan.spacing and not scan.stack else math.nan,
        "pieces": pieces,
        "holes": holes,
        "expected_dice": prediction.expected_dice[structure],
        "unlike_training": math.nan if unlike is None else int(unlike),
    }
