"""What inference writes for each image, and the table that says which masks to review first."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..data.formats.writing import mask_suffix, write_mask
from ..files import write_json
from ..metrics.regions import count_pieces_and_holes
from ..outputs import OutputFolder
from ..tables import read_table, write_table
from ..transforms.native import at_native_size

ENDINGS = (".png", ".nii.gz", ".npy", ".json")


class PredictionWriter:
    """Writes `<structure>/<case>` as a mask and, if asked, as `.npy` probabilities and a `.json` contour."""

    def __init__(
        self, *, output_dir: Path, structures: Sequence[str], save_probabilities: bool, save_contours: bool
    ) -> None:
        self.output = OutputFolder(Path(output_dir))
        self.table = self.output.root / "review.csv"
        self.structures = structures
        self.save_probabilities, self.save_contours = save_probabilities, save_contours
        self.rows: list[dict[str, Any]] = []

    def refuse_to_replace(self, cases: Sequence[str]) -> None:
        stems = [self.output.root / structure / case for structure in self.structures for case in cases]
        self.output.refuse_to_replace(
            [self.table, *(Path(f"{stem}{end}") for stem in stems for end in ENDINGS)]
        )

    def __call__(self, item: dict[str, Any]) -> None:
        scan = item["scan"]
        for index, (structure, mask) in enumerate(zip(self.structures, item["masks"], strict=True)):
            stem, votes = self.output.root / structure / item["case"], item["votes"][:, index].numpy()
            with self.output.writing(Path(f"{stem}{mask_suffix(scan)}")) as partial:
                write_mask(mask, scan, partial)
            if self.save_probabilities:
                with self.output.writing(Path(f"{stem}.npy")) as partial:
                    np.save(partial, at_native_size(votes.mean(0), mask.shape).astype(np.float16))
            if self.save_contours:
                points = item["contours"][index].double().numpy() * mask.shape[::-1] - 0.5
                with self.output.writing(Path(f"{stem}.json")) as partial:
                    write_json(partial, {"points_xy": points.round(2).tolist() if mask.any() else []})
            area, (pieces, holes) = np.count_nonzero(mask), count_pieces_and_holes(mask)
            self.rows.append(
                {
                    "case": item["case"],
                    "structure": structure,
                    "disagreement": disagreement(votes > 0.5),
                    "area_pixels": area,
                    "area_mm2": area * math.prod(scan.spacing) if scan.spacing else math.nan,
                    "pieces": pieces,
                    "holes": holes,
                }
            )

    def write_review_table(self) -> Path:
        """Most doubtful first. Rows of other images predicted into this folder stay."""
        if self.rows:
            table = pd.concat(
                [pd.DataFrame(self.rows), *([read_table(self.table)] if self.table.exists() else [])]
            )
            table = table.drop_duplicates(["case", "structure"])
            with self.output.writing(self.table) as partial:
                write_table(
                    table.sort_values(["disagreement", "case", "structure"], ascending=[False, True, True]),
                    partial,
                )
        return self.table


def disagreement(masks: np.ndarray) -> float:
    """1 − the mean Dice between pairs of the networks' masks `(M, H, W)`; NaN for one network."""
    flat = masks.reshape(len(masks), -1).astype(np.float32)
    shared = flat @ flat.T
    first, second = np.triu_indices(len(masks), 1)
    totals = shared[first, first] + shared[second, second]
    return float(((totals - 2 * shared[first, second]) / totals.clip(1)).mean()) if len(totals) else math.nan
