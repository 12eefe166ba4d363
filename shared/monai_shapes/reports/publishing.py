"""Joining a run's finished folds into its tables, its summary and its report."""

from typing import Any

import pandas as pd

from ..files import read_json, remove_leftovers, write_json
from ..run_folder.run import MAIN_TABLE, Run
from ..tables import read_table, write_table
from .report import write_report
from .summary import summarise


def publish(run: Run) -> dict[str, Any]:
    """Returns the summary. Hold `run.lock()`."""
    remove_leftovers(run.folder)
    folders = {str(fold): run.fold_folder(fold) for fold in run.finished_folds()}
    summaries = {}
    for name in sorted({path.stem for folder in folders.values() for path in folder.glob("scores*.csv")}):
        scores = pd.concat(read_table(folder / f"{name}.csv") for folder in folders.values())
        write_table(scores, run.folder / f"{name}.csv")
        summaries[name] = summarise(scores)
    finished = {fold: read_json(folder / "finished.json") for fold, folder in folders.items()}
    summary = run.record | {
        fact: {fold: facts.get(fact) for fold, facts in finished.items()}
        for fact in ("minutes", "device", "precision")
    }
    summary["scores"] = summaries.pop(MAIN_TABLE, {})
    summary["readouts"] = {name.removeprefix(f"{MAIN_TABLE}_"): scores for name, scores in summaries.items()}
    write_json(run.folder / "summary.json", summary)
    write_report(run.folder)
    return summary
