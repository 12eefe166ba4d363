"""Is this method really better? Neither this module nor what it imports needs torch or MONAI."""

import math
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

import pandas as pd

from ..differences import paired_differences
from ..files import write_files
from ..summary import warning_notes
from .comparison import Comparison
from .files import comparison_files
from .paired_runs import Run, open_paired

COMPARED = ("dice", "hd95", "shape_fault", "signature_distance")


def compare(
    run_dirs: Sequence[str | Path],
    *,
    folds: Sequence[int] | None = None,
    structure: str | None = None,
    output_dir: str | Path | None = None,
) -> Comparison:
    """Compare each run with the first, case by case. Printing the result gives a table for the terminal.

    `folds` and `structure` restrict it. `output_dir` gets it as tables and a plot, and each run's scores.
    """
    runs = open_paired([Path(folder) for folder in run_dirs], folds=folds, structure=structure)
    baseline, *others = (run.scores[run.scores["true_pixels"] > 0] for run in runs)
    names = [run.name for run in runs[1:]]
    units = {"mm" if in_mm else "px" for scores in (baseline, *others) for in_mm in scores["in_mm"].unique()}
    unit = units.pop() if len(units) == 1 else None
    measures = [measure for measure in COMPARED if unit or measure != "hd95"]

    tested = paired_differences(baseline, dict(zip(names, others, strict=True)), measures)
    table = pd.concat([tested, _minutes(runs)]).astype({"masks": "Int64"})
    table = table.sort_values("run", key=lambda run: run.map(names.index), kind="stable", ignore_index=True)
    table.insert(0, "baseline", runs[0].name)
    table.insert(3, "unit", table["measure"].map({"hd95": unit}))
    comparison = Comparison(_title(runs[0]), table, _caveats(runs, unit))
    if output_dir is not None:
        write_files(Path(output_dir), comparison_files(comparison, runs))
    return comparison


def _minutes(runs: list[Run]) -> pd.DataFrame:
    """For each fold. Not tested: they depend on the machine and its load more than on the cases."""
    first, *others = (
        fmean(run.summary["minutes"].get(fold) or math.nan for fold in run.folds) for run in runs
    )
    columns = {"run": [run.name for run in runs[1:]], "measure": "minutes", "baseline_mean": first}
    return pd.DataFrame(columns | {"mean": others, "difference": [mean - first for mean in others]})


def _title(baseline: Run) -> str:
    scores, folds = baseline.scores, baseline.folds
    subject = f"{baseline.summary['data']['name']} ({', '.join(scores['structure'].unique())})"
    return (
        f"Against {baseline.name}, on {subject}: {scores['case'].nunique()} images in "
        f"{scores['group'].nunique()} groups, fold{'s' * (len(folds) > 1)} {', '.join(folds)}"
    )


def _caveats(runs: list[Run], unit: str | None) -> list[str]:
    notes = [f"{run.name}: {note}" for run in runs for note in warning_notes(run.summary["data"]["notes"])]
    if unit is None:
        notes.append("HD95 is left out: it is in millimetres for some masks and in pixels for others.")
    if absent := (runs[0].scores["true_pixels"] == 0).sum():
        alarms = ", ".join(f"{run.scores['false_alarm'].sum()} by {run.name}" for run in runs)
        notes.append(f"Images without the structure are left out: {absent}. False alarms on them: {alarms}.")
    return notes
