"""Opening runs whose scores can be set side by side, and saying why not when they cannot."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from ...errors import InputError
from ...run_folder.run import read_summary
from ...tables import read_table

KEY = ["case", "structure"]


@dataclass(frozen=True)
class Run:
    name: str
    summary: dict[str, Any]
    splits: pd.DataFrame
    scores: pd.DataFrame

    @property
    def folds(self) -> list[str]:
        return [str(fold) for fold in sorted(set(self.scores["fold"]))]


def open_paired(run_dirs: Sequence[Path], *, folds: Sequence[int] | None, structure: str | None) -> list[Run]:
    """The runs with their scores cut down to `folds` and `structure`, in rows that match one for one."""
    folders = [folder.resolve() for folder in run_dirs]
    if len(folders) < 2 or len(set(folders)) < len(folders):
        raise InputError("Name two or more run folders, each once. The first is the baseline.")
    names = [folder.name for folder in folders]
    if len(set(names)) < len(names):
        names = [str(folder) for folder in run_dirs]
    runs = [_open(name, folder) for name, folder in zip(names, run_dirs, strict=True)]
    for run in runs[1:]:
        _require_same_data(runs[0], run)
        _require_same_split(runs[0], run)
    chosen = _chosen_folds(runs, folds)
    runs = [_restricted(run, chosen, structure) for run in runs]
    for run in runs[1:]:
        if not run.scores[KEY].equals(runs[0].scores[KEY]):
            raise InputError(f"scores.csv lists other cases in {run.name} than in {runs[0].name}.")
    return runs


def _open(name: str, folder: Path) -> Run:
    summary = read_summary(folder)
    if not summary["scores"]:
        raise InputError(f"{folder} has no scores to compare: with `fold: none` no image is held out.")
    for file in ("splits.csv", "scores.csv"):
        if not (folder / file).is_file():
            raise InputError(f"{folder / file} is missing.")
    splits = read_table(folder / "splits.csv").set_index("case").sort_index()
    return Run(name, summary, splits, read_table(folder / "scores.csv"))


def _require_same_data(first: Run, other: Run) -> None:
    ours, theirs = first.summary["data"], other.summary["data"]
    reason = _differences(ours, theirs, ["cases", "structures"])
    if reason or ours["fingerprint"] != theirs["fingerprint"]:
        raise InputError(
            f"{first.name} and {other.name} were scored on different data, so their cases cannot be paired: "
            f"{reason or 'the names, pixels or masks of the images differ'}."
        )
    if len({run.summary["data"].get("spacings") for run in (first, other)} - {None}) > 1:
        raise InputError(f"{first.name} and {other.name} were scored with different pixel spacings.")


def _require_same_split(first: Run, other: Run) -> None:
    reason = _differences(
        first.summary["settings"], other.summary["settings"], ["split", "split_seed", "folds"]
    )
    for column in ("fold", "group"):
        moved = first.splits[column].ne(other.splits[column])
        if moved.any():
            raise InputError(
                f"{first.name} and {other.name} have different folds: {moved.sum()} of {len(moved)} cases "
                f"are in another {column} ({reason or 'see splits.csv'}). Train both with the same "
                "`split`, `split_seed` and `folds`."
            )


def _chosen_folds(runs: list[Run], folds: Sequence[int] | None) -> set[int]:
    finished = {run.name: set(run.scores["fold"]) for run in runs}
    chosen = set(folds) if folds else set.union(*finished.values())
    shared = set.intersection(*finished.values())
    for name, done in finished.items():
        if chosen - done:
            way_out = (
                f"Choose `folds` among {_listed(shared)}." if shared else "No fold is finished in every run."
            )
            raise InputError(f"{name} has no scores for fold {_listed(chosen - done)}. {way_out}")
    return chosen


def _restricted(run: Run, folds: set[int], structure: str | None) -> Run:
    known = run.summary["data"]["structures"]
    kept = run.scores["fold"].isin(folds) & run.scores["structure"].isin([structure] if structure else known)
    if not run.scores["true_pixels"][kept].any():
        raise InputError(
            f"No scored image holds {structure or 'a structure'}. The data has: {', '.join(known)}."
        )
    return replace(run, scores=run.scores[kept].sort_values(KEY, ignore_index=True))


def _differences(ours: dict[str, Any], theirs: dict[str, Any], names: list[str]) -> str:
    return "; ".join(
        f"{n} {ours.get(n)} against {theirs.get(n)}" for n in names if ours.get(n) != theirs.get(n)
    )


def _listed(folds: set[int]) -> str:
    return ", ".join(map(str, sorted(folds)))
