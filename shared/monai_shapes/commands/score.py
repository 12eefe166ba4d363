"""`monai-shapes score`: another tool's masks, as a run with the same folds and measures as a trained one."""

import shlex
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..bundle.options import DataOptions, ScoreOptions, check_values
from ..data.cases import LabelledData
from ..data.dataset import open_dataset
from ..data.folds import assign_folds, unsplit
from ..data.opening.questions import option, some
from ..data.planning import draw_plan
from ..data.store import in_threads
from ..errors import InputError
from ..prediction.external.files import masks_home
from ..prediction.external.pairing import Found, OtherMasks, missing_masks
from ..reports.publishing import publish
from ..reports.summary import closing_text
from ..run_folder.records import OTHER_MASKS, describe_data, new_record
from ..run_folder.run import TEST_FOLDER, Run
from ..training.scoring import Scoring

SETTINGS = {"folds", "split", "split_seed", "missing", "include_normal", "signature_distance"}


def score(predictions: str | Path, **given: Any) -> None:
    """Takes the `ScoreOptions`. The data's own test part is scored in `test/`, if it has predictions."""
    check_values(ScoreOptions, given)
    options = ScoreOptions(**given)
    other = OtherMasks(masks_home(Path(predictions)), options.predicted_masks, options.predicted_labels)
    data = open_dataset(**{k: getattr(options, k) for k in DataOptions.model_fields if k != "output_dir"})
    found, tested = other.find(data)
    if not (found or tested):
        raise InputError(f"{other.root}: no mask's name fits a case, such as {data.cases[0].name}.")
    parts, folder = [], options.output_dir or Path("runs", other.root.name)
    if found:
        splits = assign_folds(data, folds=options.folds, split=options.split, split_seed=options.split_seed)
        parts.append(_Part(folder, data, splits, _chosen_folds(splits, options.fold), other, found, options))
    if tested and data.test:
        parts.append(_Part(folder / TEST_FOLDER, data.test, unsplit(data.test), [0], other, tested, options))
    for part in parts:
        part.write(_command(other.root, given), options)


class _Part:
    """A run folder to be. Making one checks its masks, and writes nothing."""

    def __init__(
        self,
        folder: Path,
        data: LabelledData,
        splits: pd.DataFrame,
        folds: list[int],
        other: OtherMasks,
        found: Found,
        options: ScoreOptions,
    ) -> None:
        self.run, self.data, self.splits, self.folds = Run(folder), data, splits, folds
        cases = dict.fromkeys(splits.loc[splits["fold"].isin(folds), "case"])
        self.missing = missing_masks(found, data.structures, cases)
        if self.missing and options.missing == "error":
            raise InputError(
                f"{other.root} lacks {len(self.missing)} masks: {some(self.missing, 8)}. `--missing miss` "
                "scores them as empty, and `--fold` scores some folds alone."
            )
        self.predicted = other.as_data(found, data, cases)

    def write(self, command: str, options: ScoreOptions) -> None:
        distance = None
        if options.signature_distance:  # It alone needs PyTorch.
            from ..metrics.signature_distance import signature_distance

            distance = signature_distance
        plan, scoring = draw_plan(self.data), Scoring(self.data, self.splits, self.run, distance)
        settings = options.model_dump(include=SETTINGS)
        settings |= {"fold": self.folds, "predictions": self.predicted.fingerprint}
        notes = [f"Missing: {len(self.missing)} masks, which are scored as empty."] * bool(self.missing)
        data = describe_data(self.data, notes)
        record = new_record(bundle=OTHER_MASKS, command=command, settings=settings, data=data, plan={})
        self.run.claim(record, self.splits)
        with self.run.lock():
            for fold in self.folds:
                cases = in_threads(
                    lambda row: scoring.keep(row, self._masks(row), plan),
                    scoring.held_out(fold),
                    f"Fold {fold}",
                )
                scoring.write_fold(fold, cases, plan)
                self.run.finish(fold)
            summary = publish(self.run)
        print("", closing_text(summary), f"\nReport: {self.run.folder / 'report.html'}", sep="\n")

    def _masks(self, row: int) -> np.ndarray:
        case, predicted = self.predicted.cases[row], self.predicted
        own = dict(zip(predicted.structures, predicted.read_masks(case), strict=True))
        return np.stack([own.get(name, np.zeros(case.shape, bool)) for name in self.data.structures])


def _chosen_folds(splits: pd.DataFrame, fold: int | list[int] | str) -> list[int]:
    every = sorted(set(splits["fold"].tolist()) - {-1})
    chosen = every if isinstance(fold, str) else sorted(set(fold)) if isinstance(fold, list) else [fold]
    if not chosen or not set(chosen) <= set(every):
        raise InputError(f"`fold` must be among the held-out folds {every}, not {fold!r}.")
    return chosen


def _command(predictions: Path, given: dict[str, Any]) -> str:
    named = {name: value.absolute() if isinstance(value, Path) else value for name, value in given.items()}
    start = shlex.join(["monai-shapes", "score", str(predictions), str(named.pop("dataset_dir"))])
    return " ".join([start, *(option(name, value) for name, value in named.items())])
