"""Predicting held-out cases at native size, saving their masks and scoring them."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from ..data.cases import Case, LabelledData
from ..data.formats.reading import read_scan
from ..data.formats.scan import Scan
from ..data.formats.writing import write_mask
from ..data.plan import Plan
from ..errors import InputError
from ..files import atomic_path
from ..metrics.scores import Distance, score_masks
from ..metrics.sizes import Row, Sizes, object_table
from ..prediction.predictor import Prediction, Predictor
from ..reports.case_picture import case_picture
from ..run_folder.run import CONFIDENCE_TABLE, MAIN_TABLE, Run
from ..tables import write_table

EXAMPLES = 3

Tables = dict[str, list[Row]]  # a case's rows, by the table's name


@dataclass(frozen=True)
class Scoring:
    """Writes `predictions/` in the run folder, and a fold's tables and overlays in its own."""

    data: LabelledData
    splits: pd.DataFrame
    run: Run
    signature_distance: Distance | None = None  # It needs PyTorch.

    def score_fold(
        self, fold: int, predictor: Predictor, readouts: Mapping[str, Predictor] | None = None
    ) -> None:
        """`readouts` give a network's other outputs, which are only scored, in tables of their own."""
        self.write_fold(fold, self._predicted(fold, predictor, self._keep_prediction), predictor.plan)
        for name, other in (readouts or {}).items():
            scores = _joined(self._predicted(fold, other, self._score_prediction))[MAIN_TABLE]
            write_table(scores, self.run.fold_folder(fold) / f"{MAIN_TABLE}_{name}.csv")

    def held_out(self, fold: int) -> list[int]:
        return np.flatnonzero(self.splits["fold"] == fold).tolist()

    def write_fold(self, fold: int, cases: Iterable[Tables], plan: Plan) -> None:
        tables, folder = _joined(cases), self.run.fold_folder(fold)
        for name, table in tables.items():
            write_table(table, folder / f"{name}.csv")
        self._draw_examples(tables[MAIN_TABLE], plan, folder / "overlays")

    def keep(self, row: int, masks: np.ndarray, plan: Plan, scan: Scan | None = None) -> Tables:
        """Save, score and measure a case's masks `(S, ...)`. A stack's are saved on its `scan`'s grid."""
        case, names = self.data.cases[row], self.data.structures
        scan = (scan or self._read(row)) if case.facts.stack else Scan(masks[0])
        for structure, mask in zip(names, masks, strict=True):
            with atomic_path(self._mask_file(structure, case)) as partial:
                write_mask(mask, scan, partial)
        truth, ignored = self.data.read_masks(case), self.data.read_ignored(case)
        predicted, true = (
            Sizes(dict(zip(names, own, strict=True)), case.spacing, axes=case.facts.axes, frames=case.frames)
            for own in (masks if ignored is None else masks & ~ignored, truth)
        )
        return {
            MAIN_TABLE: self._scores(row, masks, truth, ignored, plan),
            "measurements": predicted.rows_beside(true, **self._identity(row)),
            "objects": predicted.object_rows(case=case.name),
        }

    def _predicted(
        self, fold: int, predictor: Predictor, use: Callable[[list[int], int, Prediction], Tables]
    ) -> Iterator[Tables]:
        channels = matching_channels(predictor.structures, self.data)
        for result in predictor.predict_each(self.held_out(fold), self._read, partial(use, channels)):
            if isinstance(result, InputError):
                raise result
            yield result

    def _read(self, row: int) -> Scan:
        case = self.data.cases[row]
        return replace(self.data.read_scan(case), spacing=case.spacing)

    def _keep_prediction(self, channels: list[int], row: int, prediction: Prediction) -> Tables:
        tables, trust = self.keep(row, prediction.stack[channels], prediction.plan, prediction.scan), []
        for scores, name in zip(
            tables[MAIN_TABLE], (prediction.structures[c] for c in channels), strict=True
        ):
            # Where the structure is absent there is no Dice, but the mask is plainly right or wrong.
            dice = scores["dice"] if scores["true_pixels"] else 1 - scores["false_alarm"]
            known = {
                "expected_dice": prediction.expected_dice[name],
                "disagreement": prediction.disagreement[name],
            }
            identity = self._identity(row) | {"structure": scores["structure"], "dice": dice}
            trust.append(identity | prediction.confidence[name] | known)
        return tables | {CONFIDENCE_TABLE: trust}

    def _score_prediction(self, channels: list[int], row: int, prediction: Prediction) -> Tables:
        case = self.data.cases[row]
        truth, ignored = self.data.read_masks(case), self.data.read_ignored(case)
        return {MAIN_TABLE: self._scores(row, prediction.stack[channels], truth, ignored, prediction.plan)}

    def _scores(
        self, row: int, masks: np.ndarray, truth: np.ndarray, ignored: np.ndarray | None, plan: Plan
    ) -> list[Row]:
        case = self.data.cases[row]
        scores = score_masks(
            masks,
            truth,
            spacing=case.spacing,
            grid_size=max(plan.view_shape(*case.dimensions)),
            ignored=ignored,
            frames=case.frames,
            thin=plan.fine,
            signature_distance=self.signature_distance,
        )
        return [
            self._identity(row) | {"structure": structure} | measures
            for structure, measures in zip(self.data.structures, scores, strict=True)
        ]

    def _identity(self, row: int) -> Row:
        return {column: self.splits[column].iloc[row] for column in ("case", "group", "fold")}

    def _mask_file(self, structure: str, case: Case) -> Path:
        suffix = ".nii.gz" if case.facts.stack else ".png"
        return self.run.folder / "predictions" / structure / f"{case.name}{suffix}"

    def _draw_examples(self, scores: pd.DataFrame, plan: Plan, folder: Path) -> None:
        """The worst, the median and the best cases."""
        ranked = scores.groupby("case")["dice"].mean().dropna().sort_values(kind="stable").index
        middle = max(0, (len(ranked) - EXAMPLES) // 2)
        chosen = {*ranked[:EXAMPLES], *ranked[middle : middle + EXAMPLES], *ranked[-EXAMPLES:]}
        for case in (case for case in self.data.cases if case.name in chosen):
            files = (self._mask_file(name, case) for name in self.data.structures)
            masks = np.stack([read_scan(file).pixels > 0 for file in files])
            with atomic_path(folder / f"{case.name}.jpg") as partial:
                case_picture(self.data, case, masks, plan).save(partial, quality=85)


def _joined(cases: Iterable[Tables]) -> dict[str, pd.DataFrame]:
    rows: Tables = defaultdict(list)
    for tables in cases:
        for name, own in tables.items():
            rows[name] += own
    # Only the objects can be none.
    return {name: pd.DataFrame(own) if own else object_table(own, "case") for name, own in rows.items()}


def matching_channels(structures: Sequence[str], data: LabelledData) -> list[int]:
    """The network's channel for each of the data's structures. A lone structure may have any name."""
    if len(structures) == len(data.structures) == 1:
        return [0]
    if unknown := [name for name in data.structures if name not in structures]:
        raise InputError(
            f"{data.root} has masks of {', '.join(unknown)}; the bundle segments {', '.join(structures)}."
        )
    return [structures.index(name) for name in data.structures]
