"""report.html: one offline page, made from the run folder alone."""

import base64
from collections import defaultdict
from itertools import cycle
from operator import itemgetter
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd

from ...files import write_text
from ...run_folder.records import OTHER_MASKS
from ...run_folder.run import Run
from ..overlay import STRUCTURE_COLOURS
from ..paper import Results
from ..paper.tables import ABOUT_AGREEMENT, ABOUT_SCORES, agreement_text, score_text
from ..summary import ALL, MEAN, caveats, main_distance, measure_title, warning_notes
from ..text import number
from . import tables
from .failures import failures

# Where each lies among the cases in order of Dice.
RANKS = {"Worst": 0.0, "Median": 0.5, "Best": 1.0}


def write_report(run_dir: str | Path) -> Path:
    """Write the report of a training run, for the folds finished so far, or of an evaluation."""
    write_text(path := Path(run_dir, "report.html"), report_page(Results(Run(Path(run_dir)))))
    return path


def report_page(results: Results) -> str:
    summary, scores = results.summary, results.scores
    folders = {fold: results.run.fold_folder(fold) for fold in summary["minutes"]}
    page = {} if scores is None else _about_scores(scores, results) | {"gallery": _gallery(scores, folders)}
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    charts = {name: svg for name, svg in results.figures.items() if name.endswith(".svg")}
    return templates.get_template("report.html").render(
        page,
        name=results.run.name,
        run=summary,
        is_external=summary["bundle"] == OTHER_MASKS,
        folds=list(folders),
        split=_about_split(results.run.splits),
        charts={name.removesuffix(".svg"): _embedded(svg, "svg+xml") for name, svg in charts.items()},
        pictures=_pictures(folders),
        methods=results.methods,
        colours=list(zip(summary["data"]["structures"], cycle(STRUCTURE_COLOURS))),
    )


def _about_scores(scores: pd.DataFrame, results: Results) -> dict[str, Any]:
    found, overall = list(tables.results(scores, results.means)), results.means[MEAN][ALL]
    headline = ("dice", "sensitivity", "precision", main_distance(overall))
    page = {
        "cards": {measure_title(name, overall): found[0][name] for name in headline},
        "overall": found[0],
        "failures": failures(scores),
        "caveats": caveats(overall),
        "warnings": warning_notes(results.summary["data"]["notes"]),
        "by_fold": tables.by_fold(found),
        "by_measure": tables.by_measure(found),
        "case_lists": tables.case_lists(scores),
    }
    if readouts := results.summary.get("readouts"):
        page["by_readout"] = tables.by_readout({"Saved mask": results.means} | readouts)
    if len(present := scores[scores["true_pixels"] > 0]):
        page |= {"scores": score_text(results.score_table), "about_scores": ABOUT_SCORES}
        page["cleaning"] = tables.cleaning_effects(present)
    if len(results.agreement):
        page |= {"agreement": agreement_text(results.key_agreement), "about_agreement": ABOUT_AGREEMENT}
        page["whole_agreement"] = agreement_text(results.agreement)
    return page


def _pictures(folders: dict[str, Path]) -> dict[str, dict[str, str]]:
    return {
        fold: {path.stem: _embedded(path.read_bytes(), "png") for path in found}
        for fold, folder in folders.items()
        if (found := sorted(folder.glob("pictures/[!.]*.png")))
    }


def _about_split(splits: pd.DataFrame) -> dict[str, int]:
    folds_of_group = splits.groupby("group")["fold"].transform("nunique")
    return {
        "folds": splits["fold"].nunique(),
        "groups": splits["group"].nunique(),
        "leaking": int((folds_of_group > 1).sum()),
    }


def _gallery(scores: pd.DataFrame, folders: dict[str, Path]) -> dict[str, list[dict[str, str]]]:
    """Each fold's overlays fall into thirds by Dice. The folds' thirds are joined, the most typical first."""
    dice = scores.groupby("case")["dice"].mean().dropna().sort_values(kind="stable")
    place = dict(zip(dice.index, np.linspace(0, 1, len(dice)), strict=True))
    ranked = defaultdict(list)
    for fold, folder in folders.items():
        found = sorted(
            (place[path.stem], path) for path in folder.glob("overlays/*.jpg") if path.stem in place
        )
        for index, (position, path) in enumerate(found):
            rank = list(RANKS)[len(RANKS) * index // len(found)]
            tile = {"case": path.stem, "fold": fold, "dice": number(dice[path.stem])}
            ranked[rank].append(
                (abs(position - RANKS[rank]), tile | {"source": _embedded(path.read_bytes(), "jpeg")})
            )
    return {
        rank: [tile for _, tile in sorted(ranked[rank], key=itemgetter(0))]
        for rank in RANKS
        if rank in ranked
    }


def _embedded(picture: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(picture).decode()}"
