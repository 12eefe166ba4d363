"""From the rows of scores.csv to the means and counts of summary.json."""

import math
import re
from statistics import fmean
from typing import Any

import pandas as pd

from ..metrics.measures import DISTANCES, MEASURES, measures_in
from .text import number, terminal_table

Scores = dict[str, float | None]
Summary = dict[str, dict[str, Scores]]

MEAN = "mean"
ALL = "all"
EVERY_STRUCTURE = "All structures"
COUNTS = ("cases", "missed", "absent", "false_alarms", "cases_in_mm", "cases_without_signature")


def structure_key(structure: str) -> str:
    """A structure's key in a summary: its name, but `mean_` for `mean`, `mean__` for `mean_` and so on."""
    return f"{structure}_" if re.fullmatch(f"{MEAN}_*", structure) else structure


def summarise(scores: pd.DataFrame) -> Summary:
    """`{structure or "mean": {"all" or fold: {measure: value}}}`, with None for what is undefined.

    Means are over the images that hold the structure. Under "mean" each structure weighs the same, and the
    counts are added up.
    """
    folds = {ALL: scores} | {str(fold): rows for fold, rows in scores.groupby("fold")}
    summary: Summary = {}
    for structure in scores["structure"].unique():
        summary[structure_key(structure)] = {
            fold: _of_structure(rows[rows["structure"] == structure], measures_in(scores))
            for fold, rows in folds.items()
        }
    if summary:
        summary[MEAN] = {fold: _over_structures([each[fold] for each in summary.values()]) for fold in folds}
    return summary


def distance_unit(scores: Scores) -> str | None:
    """The unit of HD95 and the mean surface distance: None if the images differ in it, and have no mean."""
    return {scores["cases"]: "mm", 0: "px"}.get(scores["cases_in_mm"])


def main_distance(scores: Scores) -> str:
    """The HD95 to show first."""
    return "hd95" if distance_unit(scores) else "hd95_grid"


def measure_title(name: str, scores: Scores) -> str:
    unit = (
        distance_unit(scores) if name in DISTANCES else {"hd95_grid": "px", "shape_fault": "share"}.get(name)
    )
    return MEASURES[name].title + (f" ({unit})" if unit else "")


def flat_scores(summary: Summary, fold: str = ALL) -> dict[str, float]:
    """One fold's defined scores under names that MLflow accepts.

    The mean has the plain names (`dice`). Each of several structures has its own too (`heart/dice`).
    """
    flat = dict(summary[MEAN][fold])
    structures = [key for key in summary if key != MEAN]
    if len(structures) > 1:
        for key in structures:
            prefix = re.sub(r"[^\w\- ]", "_", key)[:100]
            while f"{prefix}/dice" in flat:
                prefix += "_"
            flat |= {f"{prefix}/{name}": value for name, value in summary[key][fold].items()}
    return {name: value for name, value in flat.items() if value is not None}


def closing_table(summary: Summary) -> str:
    """For the terminal: each fold, then each structure, then everything together."""
    if not summary:
        return "No image was held out, so there are no scores."
    overall = summary[MEAN][ALL]
    structures = [key for key in summary if key != MEAN]
    name = MEAN if len(structures) > 1 else structures[0]
    lines = [(name, fold, scores) for fold, scores in summary[MEAN].items() if fold != ALL]
    lines = lines if len(lines) > 1 else []
    if len(structures) > 1:
        lines += [(key, ALL, summary[key][ALL]) for key in structures]
    finished = [fold for fold in summary[MEAN] if fold != ALL]
    lines.append((name, ALL if len(finished) > 1 else finished[0], overall))

    unit = distance_unit(overall)
    columns = {
        "Masks": ("cases", 0),
        "Dice": ("dice", 4),
        "Pooled Dice": ("pooled_dice", 4),
        "IoU": ("iou", 4),
        **({"clDice": ("cl_dice", 4)} if "cl_dice" in overall else {}),
        f"HD95 ({unit or 'grid px'})": (main_distance(overall), 1),
        "Missed": ("missed", 0),
    }
    rows = [[key, fold, *(number(each[c], d) for c, d in columns.values())] for key, fold, each in lines]
    table = terminal_table([["Structure", "Fold", *columns], *rows], text_columns=2)
    return "\n".join([table, *caveats(overall)])


def closing_text(run: dict[str, Any]) -> str:
    """A run's `closing_table`, with what bounds or flatters its scores."""
    round_trip = run["plan"].get("round_trip")
    bound = (
        [f"The true masks' round trip through the plan has a Dice of {round_trip:.3f}."] if round_trip else []
    )
    return "\n".join([closing_table(run["scores"]), *bound, *warning_notes(run["data"]["notes"])])


def caveats(scores: Scores) -> list[str]:
    """What a reader of the means must know about the images that are not in them."""
    notes = []
    if scores["absent"]:
        notes.append(
            f"Images without the structure are in no mean: {scores['absent']}, "
            f"of which {scores['false_alarms']} drew a false alarm."
        )
    if distance_unit(scores) is None:
        notes.append(
            f"Only {scores['cases_in_mm']} of {scores['cases']} masks have a known spacing. Millimetres and "
            "pixels are not averaged together: use HD95 on the training grid."
        )
    return notes


def warning_notes(notes: list[str]) -> list[str]:
    """The data's notes that must stand beside its scores: data leakage, and missing masks."""
    return [note for note in notes if note.startswith(("Leak:", "Missing:"))]


def _of_structure(rows: pd.DataFrame, measures: list[str]) -> Scores:
    present = rows[rows["true_pixels"] > 0]
    pixels = int(present["predicted_pixels"].sum() + present["true_pixels"].sum())
    means = present.reindex(columns=measures).mean()
    return _without_mixed_units(
        {name: None if math.isnan(means[name]) else float(means[name]) for name in means.index}
        | {
            "pooled_dice": 2 * int(present["overlap_pixels"].sum()) / pixels if pixels else None,
            "cases": len(present),
            "missed": int(present["missed"].sum()),
            "absent": len(rows) - len(present),
            "false_alarms": int(rows["false_alarm"].sum()),
            "cases_in_mm": int(present["in_mm"].sum()),
            "cases_without_signature": int(present["signature_distance"].isna().sum()),
        }
    )


def _over_structures(structures: list[Scores]) -> Scores:
    combined: Scores = {}
    for name in structures[0]:
        values = [value for scores in structures if (value := scores[name]) is not None]
        combined[name] = sum(values) if name in COUNTS else fmean(values) if values else None
    return _without_mixed_units(combined)


def _without_mixed_units(scores: Scores) -> Scores:
    return scores if distance_unit(scores) else scores | dict.fromkeys(DISTANCES)
