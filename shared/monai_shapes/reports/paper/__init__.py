"""A run's `paper/`: its tables, its figures as vector files, and a paragraph of methods."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from ...run_folder.migrations import with_rates
from ...run_folder.run import Run, read_summary
from ...tables import read_table
from ..charts import agreement_charts, chart_style, figure_files, learning_curves, score_charts
from ..files import Content
from ..summary import ALL, MEAN, Summary, caveats, main_distance, measure_title, summarise, warning_notes
from .agreement import agreement_table, paired
from .methods import Methods
from .tables import agreement_files, score_files, score_table

PAPER_FOLDER = "paper"
MOST_PANELS = 8


@dataclass(frozen=True)
class Results:
    """What a run folder holds, worked out once for both its report and its `paper/`."""

    run: Run

    @cached_property
    def summary(self) -> dict[str, Any]:
        """With what the record adds to one of an earlier format."""
        return self.run.record | read_summary(self.run.folder)

    @cached_property
    def scores(self) -> pd.DataFrame | None:
        return with_rates(read_table(self.run.folder / "scores.csv")) if self.summary["scores"] else None

    @cached_property
    def means(self) -> Summary:
        return {} if self.scores is None else summarise(self.scores)

    @cached_property
    def score_table(self) -> pd.DataFrame:
        return pd.DataFrame() if self.scores is None else score_table(self.scores)

    @cached_property
    def measurements(self) -> pd.DataFrame:
        return self.run.joined("measurements")

    @cached_property
    def agreement(self) -> pd.DataFrame:
        return agreement_table(self.measurements) if len(self.measurements) else pd.DataFrame()

    @cached_property
    def key_agreement(self) -> pd.DataFrame:
        table = self.agreement
        if not len(table):
            return table
        size = "volume_ml" if (table["measurement"] == "volume_ml").any() else "area"
        return table[table["measurement"].isin((size, "max_diameter"))]

    @cached_property
    def methods(self) -> Methods:
        return Methods(self.summary, self.run.splits, has_agreement=len(self.agreement) > 0)

    @cached_property
    def figures(self) -> dict[str, bytes]:
        """By file name."""
        paths = {fold: self.run.fold_folder(fold) / "history.csv" for fold in self.summary["minutes"]}
        files: dict[str, bytes] = {}
        with chart_style():
            if histories := {fold: read_table(path) for fold, path in paths.items() if path.is_file()}:
                files |= figure_files("learning_curves", learning_curves(histories))
            if self.scores is not None and len(present := self.scores[self.scores["true_pixels"] > 0]):
                distance = main_distance(overall := self.means[MEAN][ALL])
                title = measure_title(distance, overall)
                files |= figure_files(
                    "scores", score_charts(present, distance=distance, distance_title=title)
                )
            if len(self.agreement):
                parts = self.measurements.groupby(["structure", "unit"])
                panels = [
                    (row, paired(parts.get_group((row["structure"], row["unit"])), row["measurement"]))
                    for _, row in self.key_agreement.head(MOST_PANELS).iterrows()
                ]
                files |= figure_files("bland_altman", agreement_charts(panels))
        return files

    def paper_files(self) -> dict[str, Content]:
        files: dict[str, Content] = {"methods.md": self.methods.markdown(), **self.figures}
        subject = f"{self.run.name} on {self.summary['data']['name']}"
        if len(self.score_table):
            notes = [*caveats(self.means[MEAN][ALL]), *warning_notes(self.summary["data"]["notes"])]
            files |= score_files("scores", self.score_table, f"Scores of {subject}", notes)
        if len(self.agreement):
            files |= agreement_files(self.agreement, f"Predicted against true measurements: {subject}")
        return files
