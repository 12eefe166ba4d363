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

from ..files import write_text
from ..run_folder.run import read_summary
from ..tables import read_table
from . import report_tables
from .charts import as_svg, chart_style, learning_curves, score_charts
from .overlay import STRUCTURE_COLOURS
from .summary import ALL, MEAN, caveats, leak_notes, summarise
from .text import number

# Where each lies among the cases in order of Dice.
RANKS = {"Worst": 0.0, "Median": 0.5, "Best": 1.0}


def write_report(run_dir: str | Path) -> Path:
    """Write the report of a training run, for the folds finished so far, or of an evaluation."""
    run_dir = Path(run_dir)
    summary = read_summary(run_dir)
    scores = read_table(run_dir / "scores.csv") if summary.get("scores") else None
    folds = ["none"] if scores is None else [str(fold) for fold in sorted(scores["fold"].unique())]
    folders = {fold: run_dir / f"fold_{fold}" for fold in folds}
    with chart_style():
        page = _about_training(folders)
        if scores is not None:
            page |= _about_scores(scores, summary) | {"gallery": _gallery(scores, folders)}
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    html = templates.get_template("report.html").render(
        page,
        run=summary,
        folds=folds,
        split=_about_split(run_dir / "splits.csv"),
        colours=list(zip(summary["data"]["structures"], cycle(STRUCTURE_COLOURS))),
    )
    path = run_dir / "report.html"
    write_text(path, html)
    return path


def _about_scores(scores: pd.DataFrame, run: dict[str, Any]) -> dict[str, Any]:
    summary = summarise(scores)
    results = list(report_tables.results(scores, summary))
    present = scores[scores["true_pixels"] > 0]
    distance, title = report_tables.main_distance(summary[MEAN][ALL])
    page = {
        "overall": results[0],
        "distance": distance,
        "distance_title": title,
        "caveats": caveats(summary[MEAN][ALL]),
        "leaks": leak_notes(run["data"]["notes"]),
        "shape_faults": int(scores["shape_fault"].sum()),
        "by_fold": report_tables.by_fold(results),
        "by_measure": report_tables.by_measure(results),
        "case_lists": report_tables.case_lists(scores),
    }
    if run.get("readouts"):
        page["by_readout"] = report_tables.by_readout({"Saved mask": summary} | run["readouts"])
    if len(present):
        chart = score_charts(present, distance=distance, distance_title=title)
        page["score_charts"] = _embedded(as_svg(chart), "svg+xml")
        page["cleaning"] = report_tables.cleaning_effects(present)
    return page


def _about_training(folders: dict[str, Path]) -> dict[str, Any]:
    paths = {fold: folder / "history.csv" for fold, folder in folders.items()}
    histories = {fold: read_table(path) for fold, path in paths.items() if path.is_file()}
    pictures = {
        fold: {path.stem: _embedded(path.read_bytes(), "png") for path in found}
        for fold, folder in folders.items()
        if (found := sorted(folder.glob("pictures/[!.]*.png")))
    }
    curves = _embedded(as_svg(learning_curves(histories)), "svg+xml") if histories else None
    return {"curves": curves, "pictures": pictures}


def _about_split(path: Path) -> dict[str, int] | None:
    if not path.is_file():
        return None
    splits = read_table(path)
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
