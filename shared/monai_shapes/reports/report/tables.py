"""The report's tables, as text that its template lays out."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pandas as pd

from ...metrics.measures import MEASURES, measures_in
from ..statistics import Interval, bootstrap_intervals
from ..summary import ALL, EVERY_STRUCTURE, MEAN, Scores, Summary, main_distance, measure_title, structure_key
from ..text import number

LONGEST_LIST = 100
CLEANINGS = {"dice_largest_piece": "Largest piece", "dice_fill_holes": "Fill holes", "dice_cleaned": "Both"}


@dataclass(frozen=True)
class Estimate:
    value: str
    interval: str


@dataclass(frozen=True)
class Table:
    heading: Sequence[str]
    rows: Sequence[Sequence[str | Estimate]]
    text_columns: int = 1
    bold: Sequence[int] = ()
    left_out: int = 0


@dataclass(frozen=True)
class Result:
    """The scores of one structure, or of their mean, on one fold or on all."""

    title: str
    fold: str
    scores: Scores
    intervals: dict[str, Interval]

    def __getitem__(self, name: str) -> Estimate:
        decimals = MEASURES[name].decimals if name in MEASURES else 3 if name == "pooled_dice" else 0
        low, high = self.intervals.get(name, (math.nan, math.nan))
        known = self.scores[name] is not None and not math.isnan(low)
        interval = f"{number(low, decimals)}–{number(high, decimals)}" if known else ""
        return Estimate(number(self.scores[name], decimals), interval)


def results(scores: pd.DataFrame, summary: Summary) -> Iterator[Result]:
    """The mean first, if there are several structures; and all folds together before each fold."""
    parts = [
        (str(name), structure_key(str(name)), rows) for name, rows in scores.groupby("structure", sort=False)
    ]
    if len(parts) > 1:
        parts.insert(0, (EVERY_STRUCTURE, MEAN, scores))
    for title, key, rows in parts:
        folds = {str(fold): part for fold, part in rows.groupby("fold")}
        for fold, part in ({ALL: rows} | (folds if len(folds) > 1 else {})).items():
            yield Result(title, fold, summary[key][fold], bootstrap_intervals(part, measures_in(part)))


def by_fold(found: list[Result]) -> Table:
    distance = main_distance(found[0].scores)
    columns = {"cases": "Masks", "dice": "Dice", "pooled_dice": "Pooled Dice", "iou": "IoU"}
    columns |= {distance: measure_title(distance, found[0].scores), "missed": "Missed"}
    return Table(
        ["Structure", "Fold", *columns.values()],
        [[r.title if r.fold == ALL else "", r.fold, *(r[name] for name in columns)] for r in found],
        text_columns=2,
        bold=[index for index, result in enumerate(found) if result.fold == ALL],
    )


def by_measure(found: list[Result]) -> Table:
    overall = [result for result in found if result.fold == ALL]
    titles = {
        name: measure_title(name, overall[0].scores)
        for name in MEASURES
        if name in overall[0].scores
        if name not in CLEANINGS
    }
    titles |= {
        "cases_without_signature": "Masks without a signature distance",
        "absent": "Images without the structure",
        "false_alarms": "False alarms among them",
    }
    rows: list[list[str | Estimate]] = [
        [title, *(r[name] for r in overall)] for name, title in titles.items()
    ]
    return Table(["Measure", *(result.title for result in overall)], rows)


def by_readout(summaries: dict[str, Summary]) -> Table:
    overall = {name: Result(name, ALL, summary[MEAN][ALL], {}) for name, summary in summaries.items()}
    first = next(iter(overall.values())).scores
    names = ["dice", "iou", main_distance(first), "shape_fault"]
    return Table(
        ["Output", *(measure_title(name, first) for name in names), "Missed"],
        [[title, *(result[name] for name in [*names, "missed"])] for title, result in overall.items()],
    )


def cleaning_effects(present: pd.DataFrame) -> Table:
    rows: list[list[str | Estimate]] = []
    for structure, part in present.groupby("structure", sort=False):
        changes = part.assign(**{name: part[name] - part["dice"] for name in CLEANINGS})
        intervals = bootstrap_intervals(changes, list(CLEANINGS))
        for index, (name, title) in enumerate(CLEANINGS.items()):
            change, bounds = changes[name], intervals[name]
            interval = "" if math.isnan(bounds[0]) else " to ".join(number(b, 4, signed=True) for b in bounds)
            effect = Estimate(number(change.mean(), 4, signed=True), interval)
            counts = (str((change > 0).sum()), str((change < 0).sum()))
            rows.append(["" if index else str(structure), title, number(part[name].mean()), effect, *counts])
    return Table(["Structure", "Step", "Dice", "Change", "Masks better", "Masks worse"], rows, text_columns=2)


def case_lists(scores: pd.DataFrame) -> dict[str, Table]:
    """The masks that went wrong in each way, the gravest first."""
    missed = scores[scores["missed"] == 1].sort_values("true_pixels", ascending=False)
    alarms = scores[scores["false_alarm"] == 1].sort_values("predicted_pixels", ascending=False)
    faults = scores[scores["shape_fault"] == 1].sort_values("dice")
    shape = {"pieces": "Pieces", "true_pieces": "True pieces", "holes": "Holes", "true_holes": "True holes"}
    return {
        "Missed objects": _case_list(missed, {"true_pixels": "True area (pixels)"}),
        "False alarms": _case_list(alarms, {"predicted_pixels": "Predicted area (pixels)"}),
        "Shape faults": _case_list(faults, {"dice": "Dice"} | shape),
    }


def _case_list(rows: pd.DataFrame, columns: dict[str, str]) -> Table:
    lines = [
        [
            row["case"],
            row["structure"],
            str(row["fold"]),
            *(number(row[c], 3 * (c == "dice")) for c in columns),
        ]
        for row in rows.head(LONGEST_LIST).to_dict("records")
    ]
    heading = ["Case", "Structure", "Fold", *columns.values()]
    return Table(heading, lines, text_columns=2, left_out=len(rows) - len(lines))
