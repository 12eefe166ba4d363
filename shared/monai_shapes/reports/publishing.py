"""Joining a run's finished folds into its tables, its summary, its report and its `paper/`."""

import logging
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..files import read_json, remove_leftovers, write_json, write_text
from ..run_folder.migrations import with_rates
from ..run_folder.run import MAIN_TABLE, MEASUREMENT_TABLES, Run
from ..tables import write_table
from .files import Content, write_files
from .paper import PAPER_FOLDER, Results
from .report import report_page
from .summary import summarise

logger = logging.getLogger(__name__)


def publish(run: Run) -> dict[str, Any]:
    """Returns the summary. Hold `run.lock()`."""
    remove_leftovers(run.folder)
    folders = {str(fold): run.fold_folder(fold) for fold in run.finished_folds()}
    summaries = {}
    for name in sorted({path.stem for folder in folders.values() for path in folder.glob("scores*.csv")}):
        scores = with_rates(run.joined(name))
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
    results = Results(run)
    write_text(run.folder / "report.html", report_page(results))
    for name in MEASUREMENT_TABLES:
        if len((table := run.joined(name)).columns):
            _write_unless_the_users(run.folder, f"{name}.csv", table)
    for name, content in results.paper_files().items():
        _write_unless_the_users(run.folder / PAPER_FOLDER, name, content)
    return summary


def _write_unless_the_users(folder: Path, name: str, content: Content) -> None:
    """A file that the user has written or edited stays, and costs them no finished training."""
    try:
        write_files(folder, {name: content})
    except InputError:
        logger.warning("%s is yours, or edited, so it is not brought up to date.", folder / name)
