"""A comparison's plot, and writing its files without touching anything of the user's."""

import hashlib
import tempfile
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ..errors import InputError
from ..files import atomic_path, write_text
from ..tables import write_table
from .charts import ACCENT, ALERT, INK, chart_style
from .comparison import SHOWN, Comparison, measure_title
from .text import printable

FILES = ("comparison.csv", "comparison.md", "comparison.tex", "comparison.png")
# The digests of all that was written here, which tell our own files from a user's, or from ours once edited.
LEDGER = ".monai-shapes-comparison"


def write_comparison(comparison: Comparison, folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Name a folder for the comparison's tables and plot.")
    ledger = folder / LEDGER
    written = set(ledger.read_text().split()) if ledger.is_file() else set()
    for path in (folder / name for name in FILES):
        if path.exists() and not (path.is_file() and _digest(path.read_bytes()) in written):
            raise InputError(
                f"{path} is not as `compare` wrote it, and is kept. Move it, or name another folder."
            )
    contents = _rendered(comparison)
    write_text(ledger, "\n".join(sorted(written | set(map(_digest, contents.values())))))
    for name, content in contents.items():
        with atomic_path(folder / name) as partial:
            partial.write_bytes(content)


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


def _rendered(comparison: Comparison) -> dict[str, bytes]:
    with tempfile.TemporaryDirectory() as scratch, chart_style():
        csv, markdown, latex, plot = paths = [Path(scratch, name) for name in FILES]
        write_table(comparison.table, csv)
        write_text(markdown, comparison.markdown())
        write_text(latex, comparison.latex())
        difference_plot(comparison).savefig(plot, dpi=130)
        return {path.name: path.read_bytes() for path in paths}


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
