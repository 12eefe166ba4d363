"""A comparison's plot, and writing its files without touching anything of the user's."""

from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ..files import write_text
from ..outputs import OutputFolder
from ..tables import write_table
from .charts import ACCENT, ALERT, INK, chart_style
from .comparison import SHOWN, Comparison, measure_title
from .text import printable

FILES = ("comparison.csv", "comparison.md", "comparison.tex", "comparison.png")


def write_comparison(comparison: Comparison, folder: Path) -> None:
    output = OutputFolder(folder)
    csv, markdown, latex, plot = paths = [folder / name for name in FILES]
    output.refuse_to_replace(paths)
    with output.writing(csv) as partial:
        write_table(comparison.table, partial)
    for path, text in ((markdown, comparison.markdown()), (latex, comparison.latex())):
        with output.writing(path) as partial:
            write_text(partial, text)
    with output.writing(plot) as partial, chart_style():
        difference_plot(comparison).savefig(partial, dpi=130)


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
