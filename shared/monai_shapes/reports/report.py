"""report.html: one offline page, made from the run folder alone."""

import base64
from itertools import cycle
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd

from ..files import write_text
from ..run_folder import read_summary
from ..tables import read_table
from . import report_tables
from .charts import as_svg, chart_style, learning_curves, score_charts
from .overlay import STRUCTURE_COLOURS
from .summary import ALL, MEAN, caveats, summarise
from .text import number

RANKS = ("Worst", "Median", "Best")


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
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    html = templates.get_template("report.html.jinja").render(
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
    """Each fold's overlays fall into thirds by their Dice, and the folds' thirds are shown together."""
    dice = scores.groupby("case")["dice"].mean().sort_values()
    place = {case: index for index, case in enumerate(dice.index)}
    ranked: dict[str, list[tuple[int, str, Path]]] = {rank: [] for rank in RANKS}
    for fold, folder in folders.items():
        found = sorted((place[p.stem], fold, p) for p in folder.glob("overlays/*.jpg") if p.stem in place)
        for rank, third in zip(RANKS, np.array_split(np.arange(len(found)), 3), strict=True):
            ranked[rank] += [found[index] for index in third]
    return {
        rank: [
            {
                "case": p.stem,
                "fold": fold,
                "dice": number(dice[p.stem]),
                "source": _embedded(p.read_bytes(), "jpeg"),
            }
            for _, fold, p in sorted(tiles, reverse=rank == "Best")
        ]
        for rank, tiles in ranked.items()
        if tiles
    }


def _embedded(picture: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(picture).decode()}"
