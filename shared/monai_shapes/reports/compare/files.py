"""A comparison's plot and its files."""

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ...run_folder.migrations import with_rates
from ..charts import ACCENT, ALERT, INK, chart_style, figure_files
from ..files import Content
from ..paper.tables import score_files, score_table
from ..text import printable
from .comparison import SHOWN, Comparison, measure_title
from .paired_runs import Run


def comparison_files(comparison: Comparison, runs: list[Run]) -> dict[str, Content]:
    """`comparison.*` holds the differences, and `results.*` each run's own scores, side by side."""
    with chart_style():
        files = figure_files("comparison", difference_plot(comparison), ("png", "pdf", "svg"))
    tables = [score_table(with_rates(run.scores)).assign(run=run.name) for run in runs]
    results = pd.concat(tables).sort_index(kind="stable").set_index("run").reset_index()
    texts = {"comparison.md": comparison.markdown(), "comparison.tex": comparison.latex()}
    title = comparison.title.replace(f"Against {runs[0].name}, on", "Scores on", 1)
    return {"comparison.csv": comparison.table, **texts, **files, **score_files("results", results, title)}


def difference_plot(comparison: Comparison) -> Figure:
    """A panel for each measure, with each run's difference from the baseline and its interval."""
    table = comparison.table
    runs = list(table["run"].unique())
    measures = table.groupby("measure", sort=False)
    figure = Figure(figsize=(1.5 + 2.3 * len(measures), 1.7 + 0.4 * len(runs)), layout="constrained")
    panels = figure.subplots(1, len(measures), sharey=True)
    for axes, (measure, rows) in zip(panels, measures, strict=True):
        axes.axvline(0, color=INK, linewidth=0.8)
        for _, row in rows.iterrows():
            colour = {"better": ACCENT, "worse": ALERT}.get(row["verdict"], "#7b8794")
            axes.plot([row["low"], row["high"]], [runs.index(row["run"])] * 2, color=colour, linewidth=2)
            axes.plot(row["difference"], runs.index(row["run"]), "o", color=colour)
        direction = "better →" if SHOWN[measure].higher_is_better else "← better"
        axes.set(title=measure_title(rows.iloc[0]), xlabel=direction)
        axes.xaxis.set_major_locator(MaxNLocator(3))
        axes.margins(x=0.12)
    panels[0].set_yticks(range(len(runs)), [printable(run) for run in runs])
    panels[0].set_ylim(len(runs) - 0.5, -0.5)
    figure.suptitle(printable(comparison.title), fontsize=11)
    figure.supxlabel("Differences with simultaneous 95% intervals. Blue: better. Orange: worse.", fontsize=9)
    return figure
