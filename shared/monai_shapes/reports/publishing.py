"""Joining a run's finished folds into its tables, its summary and its report."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ..errors import InputError
from ..files import read_json, remove_leftovers, write_json
from ..outputs import OutputFolder
from ..run_folder.run import MAIN_TABLE, MEASUREMENT_TABLES, Run
from ..tables import write_table
from .report import write_report
from .summary import summarise

logger = logging.getLogger(__name__)


def publish(run: Run) -> dict[str, Any]:
    """Returns the summary. Hold `run.lock()`."""
    remove_leftovers(run.folder)
    folders = {str(fold): run.fold_folder(fold) for fold in run.finished_folds()}
    summaries = {}
    for name in sorted({path.stem for folder in folders.values() for path in folder.glob("scores*.csv")}):
        scores = run.joined(name)
        write_table(scores, run.folder / f"{name}.csv")
        summaries[name] = summarise(scores)
    output = OutputFolder(run.folder)
    for name in MEASUREMENT_TABLES:
        if len((table := run.joined(name)).columns):
            with _unless_the_users(), output.writing(run.folder / f"{name}.csv") as partial:
                write_table(table, partial)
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


@contextmanager
def _unless_the_users() -> Iterator[None]:
    """A file of the user's in the run folder stays, and costs them no finished training."""
    try:
        yield
    except InputError as error:
        logger.warning(str(error).removesuffix("Choose another output folder.") + "It is left as it is.")
