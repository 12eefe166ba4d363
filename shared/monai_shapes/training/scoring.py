"""Predicting held-out cases at native size, saving their masks and scoring them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from ..data.cases import LabelledData
from ..data.formats.reading import read_scan
from ..data.formats.scan import Scan
from ..data.plan import picture_of
from ..errors import InputError
from ..files import atomic_path
from ..metrics.scores import score_masks
from ..prediction.predictor import Prediction, Predictor
from ..reports.overlay import overlay
from ..run_folder.run import MAIN_TABLE, Run
from ..tables import write_table
from .batches import held_out_rows

EXAMPLES = 3


@dataclass(frozen=True)
class Scoring:
    """Writes `predictions/` in the run folder, and a fold's score tables and overlays in its own."""

    data: LabelledData
    splits: pd.DataFrame
    run: Run

    def score_fold(
        self, fold: int, predictor: Predictor, readouts: Mapping[str, Predictor] | None = None
    ) -> None:
        """`readouts` give a network's other outputs, which are only scored, in tables of their own."""
        rows, folder = held_out_rows(self.splits, fold), self.run.fold_folder(fold)
        scores = self._scores(rows, predictor, saves=True)
        write_table(scores, folder / f"{MAIN_TABLE}.csv")
        for name, other in (readouts or {}).items():
            write_table(self._scores(rows, other, saves=False), folder / f"{MAIN_TABLE}_{name}.csv")
        self._draw_examples(scores, predictor.plan.window, folder / "overlays")

    def _scores(self, rows: list[int], predictor: Predictor, *, saves: bool) -> pd.DataFrame:
        channels = matching_channels(predictor.structures, self.data)
        records = []
        for result in predictor.predict_each(rows, self._read, partial(self._score_case, channels, saves)):
            if isinstance(result, InputError):
                raise result
            records += result
        return pd.DataFrame(records)

    def _read(self, row: int) -> Scan:
        case = self.data.cases[row]
        return replace(self.data.read_scan(case), spacing=case.spacing)

    def _score_case(self, channels: list[int], saves: bool, row: int, prediction: Prediction) -> list[dict]:
        case, masks, plan = self.data.cases[row], prediction.stack[channels], prediction.plan
        for structure, mask in zip(self.data.structures, masks, strict=True) if saves else ():
            with atomic_path(self._mask_file(structure, case.name)) as partial:
                Image.fromarray(mask * np.uint8(255)).save(partial, compress_level=1)
        scores = score_masks(
            masks,
            self.data.read_masks(case),
            spacing=case.spacing,
            grid_size=max(plan.view_shape(case.shape, case.spacing, case.facts.axes)),
            ignored=self.data.read_ignored(case),
            thin=plan.fine,
        )
        identity = self.splits.iloc[row][["case", "group", "fold"]].to_dict()
        return [
            identity | {"structure": structure} | measures
            for structure, measures in zip(self.data.structures, scores, strict=True)
        ]

    def _mask_file(self, structure: str, case: str) -> Path:
        return self.run.folder / "predictions" / structure / f"{case}.png"

    def _draw_examples(self, scores: pd.DataFrame, window: Sequence[float] | None, folder: Path) -> None:
        """The worst, the median and the best cases."""
        ranked = scores.groupby("case")["dice"].mean().dropna().sort_values(kind="stable").index
        middle = max(0, (len(ranked) - EXAMPLES) // 2)
        chosen = {*ranked[:EXAMPLES], *ranked[middle : middle + EXAMPLES], *ranked[-EXAMPLES:]}
        for case in (case for case in self.data.cases if case.name in chosen):
            masks = [read_scan(self._mask_file(name, case.name)).pixels > 0 for name in self.data.structures]
            image = picture_of(self.data.read_scan(case), 384, window)
            with atomic_path(folder / f"{case.name}.jpg") as partial:
                overlay(image, self.data.read_masks(case), np.stack(masks)).save(partial, quality=85)


def matching_channels(structures: Sequence[str], data: LabelledData) -> list[int]:
    """The network's channel for each of the data's structures. A lone structure may have any name."""
    if len(structures) == len(data.structures) == 1:
        return [0]
    if unknown := [name for name in data.structures if name not in structures]:
        raise InputError(
            f"{data.root} has masks of {', '.join(unknown)}; the bundle segments {', '.join(structures)}."
        )
    return [structures.index(name) for name in data.structures]
