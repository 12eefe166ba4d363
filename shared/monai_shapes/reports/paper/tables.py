"""The tables that a paper prints: in numbers for CSV, and in text for Markdown, LaTeX and the report."""

import math
from collections.abc import Sequence
from typing import Any

import pandas as pd

from ...metrics.measures import MEASURES, measures_in
from ..files import Content
from ..statistics import bootstrap_intervals, mean_over_structures
from ..summary import ALL, EVERY_STRUCTURE, MEAN, main_distance, measure_title, summarise
from ..text import BLANK, Table, number

HEADLINE = ("dice", "iou", "sensitivity", "precision", "cl_dice")
ABOUT_SCORES = (
    "Scores are per image, at native size; a missed object counts. Intervals are from a bootstrap over "
    "groups. SD is that of the folds' means. Brackets hold the quartiles."
)
ABOUT_AGREEMENT = (
    "Bias is the mean of predicted less true, and the limits of agreement lie 1.96 SD either side of it. "
    "ICC(2,1) is of absolute agreement. A missed object has size 0. Intervals are from a bootstrap over "
    "groups."
)


def score_table(scores: pd.DataFrame) -> pd.DataFrame:
    """A row for each structure and headline measure. Several structures also get rows together, first."""
    overall, present = summarise(scores)[MEAN][ALL], scores[scores["true_pixels"] > 0]
    names = [*(name for name in HEADLINE if name in measures_in(scores)), main_distance(overall)]
    parts = list(present.groupby("structure", sort=False))
    table = []
    for structure, rows in [(EVERY_STRUCTURE, present)] * (len(parts) > 1) + parts:
        intervals = bootstrap_intervals(rows, names)
        folds = rows.groupby(["fold", "structure"])[names].mean().groupby("fold").mean()
        table += [
            {"structure": structure, "measure": name, "title": measure_title(name, overall)}
            | {"masks": rows[name].count(), "mean": mean_over_structures(rows, name)}
            | dict(zip(("low", "high"), intervals[name], strict=True))
            | {"folds": len(folds), "fold_mean": folds[name].mean(), "fold_sd": folds[name].std()}
            | dict(zip(("q1", "median", "q3"), rows[name].quantile([0.25, 0.5, 0.75]), strict=True))
            for name in names
        ]
    return pd.DataFrame(table)


def score_text(table: pd.DataFrame) -> Table:
    """`table` may have a column `run`."""
    columns = {"structure": "Structure", "title": "Measure", "run": "Run"}
    rows = []
    for row in table.to_dict("records"):
        decimals = MEASURES[row["measure"]].decimals
        mean, deviation, median, q1, q3 = (
            number(row[name], decimals) for name in ("fold_mean", "fold_sd", "median", "q1", "q3")
        )
        over_folds = f"{mean} ± {deviation}" if row["folds"] > 1 else BLANK
        rows.append([_with_interval(row, "mean", "", decimals), over_folds, f"{median} [{q1}, {q3}]"])
    return _labelled(table, columns, ["Mean (95% CI)", "Mean ± SD over folds", "Median [Q1, Q3]"], rows)


def agreement_text(table: pd.DataFrame) -> Table:
    rows = []
    for row in table.to_dict("records"):
        decimals = max(0, 2 - math.floor(math.log10(row["true_mean"])))
        limits = " to ".join(number(row[name], decimals) for name in ("lower_limit", "upper_limit"))
        bias, icc = _with_interval(row, "bias", "bias_", decimals), _with_interval(row, "icc", "icc_", 3)
        rows.append([number(row["true_mean"], decimals), bias, limits, icc])
    return _labelled(
        table,
        {"structure": "Structure", "title": "Measurement"},
        ["True mean", "Bias (95% CI)", "Limits of agreement", "ICC (95% CI)"],
        rows,
    )


def score_files(name: str, table: pd.DataFrame, title: str, notes: Sequence[str] = ()) -> dict[str, Content]:
    return _files(name, table, score_text(table), title, [ABOUT_SCORES, *notes])


def agreement_files(table: pd.DataFrame, title: str) -> dict[str, Content]:
    return _files("agreement", table, agreement_text(table), title, [ABOUT_AGREEMENT])


def _files(name: str, table: pd.DataFrame, text: Table, title: str, notes: list[str]) -> dict[str, Content]:
    return {
        f"{name}.csv": table,
        f"{name}.md": text.markdown(title, notes),
        f"{name}.tex": text.latex(title, notes),
    }


def _with_interval(row: dict[Any, Any], name: str, prefix: str, decimals: int) -> str:
    value, low, high = (number(row[key], decimals) for key in (name, f"{prefix}low", f"{prefix}high"))
    return value if low == BLANK else f"{value} ({low}, {high})"


def _labelled(
    table: pd.DataFrame, columns: dict[str, str], heading: list[str], cells: Sequence[list[str]]
) -> Table:
    """The `cells` after their names and their number of masks. A name that repeats is left blank."""
    columns = {
        c: t for c, t in columns.items() if c in table and (c != "structure" or table[c].nunique() > 1)
    }
    names = table[list(columns)].astype(str)
    names = names.mask(names.eq(names.shift()).cummin(axis=1), "").to_numpy().tolist()
    rows = [[*own, str(masks), *row] for own, masks, row in zip(names, table["masks"], cells, strict=True)]
    return Table([*columns.values(), "Masks", *heading], rows, text_columns=len(columns))
