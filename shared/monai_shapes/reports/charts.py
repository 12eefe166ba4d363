"""The report's charts of scores and of training."""

import io
import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator

from .text import printable

INK, ACCENT, ALERT = "#1d2733", "#1769aa", "#c2410c"
MOST_VECTOR_DOTS = 5000
CURVE_TITLES = {
    "loss": "Training loss",
    "val_dice": "Held-out Dice (on the grid)",
    "lr": "Learning rate",
    "seconds": "Seconds an epoch",
}
_STYLE: dict[Any, Any] = {
    "axes.edgecolor": "#8a94a0",
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "figure.constrained_layout.wspace": 0.06,
    "font.size": 9,
    "legend.frameon": False,
    "pdf.fonttype": 42,  # Publishers refuse Type 3 fonts.
    "svg.fonttype": "none",  # The browser draws the letters, of any alphabet.
    "svg.hashsalt": "monai-shapes",
    "text.parse_math": False,  # A `$` in a name is a dollar sign.
    "text.usetex": False,
}


@contextmanager
def chart_style() -> Iterator[None]:
    """Build and save figures within this."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", message="Glyph .* missing from")
        yield


def figure_files(name: str, figure: Figure, formats: Sequence[str] = ("svg", "pdf")) -> dict[str, bytes]:
    """By file name. They hold no date, so the same results give the same files."""
    files = {}
    for kind in formats:
        undated = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}.get(kind)
        figure.savefig(buffer := io.BytesIO(), format=kind, dpi=150, metadata=undated)
        figure.set_layout_engine("none")  # The first has laid it out.
        files[f"{name}.{kind}"] = buffer.getvalue()
    return files


def score_charts(present: pd.DataFrame, *, distance: str, distance_title: str) -> Figure:
    """How Dice and a distance are spread, and Dice against size, from the rows whose truth is not empty."""
    names, structures = zip(*present.groupby("structure", sort=False), strict=True)
    figure, (dice, far, size) = _panels(3, height=3.3)
    colours = [ACCENT] if len(names) == 1 else [f"C{index}" for index in range(len(names))]
    for axes, column, top in ((dice, "dice", 1.0), (far, distance, max(present[distance].max(), 1.0))):
        edges = np.linspace(0, top, 26)
        for rows, colour in zip(structures, colours, strict=True):
            counts = np.histogram(rows[column], edges)[0]
            axes.stairs(counts, edges, color=colour, fill=len(names) == 1, linewidth=1.5 * (len(names) > 1))
        axes.yaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
    dots = [
        _dots(size, rows["true_pixels"], rows["dice"], colour)
        for rows, colour in zip(structures, colours, strict=True)
    ]
    dice.set(title="Dice", xlabel="Dice", ylabel="Images")
    far.set(title="Boundary error", xlabel=distance_title, ylabel="Images")
    size.set(title="Dice against object size", xlabel="True area (pixels)", xscale="log", ylim=(-0.03, 1.03))
    decades = np.log10(present["true_pixels"])
    size.set_xlim(10 ** np.floor(decades.min() - 0.01), 10 ** np.ceil(decades.max() + 0.01))
    size.xaxis.set_major_formatter(EngFormatter(sep=""))
    size.xaxis.set_minor_formatter("")
    if len(names) > 1:
        labels = [printable(str(name)) for name in names]
        figure.legend(dots, labels, loc="outside lower center", ncols=5, markerscale=2.5)
    return figure


def agreement_charts(panels: Sequence[tuple[pd.Series, pd.DataFrame]]) -> Figure:
    """Bland–Altman plots: each of a row of the agreement table, and its `predicted` and `true` values."""
    figure, every = _panels(len(panels), height=3.0, columns=2)
    for axes, (row, pairs) in zip(every, panels, strict=True):
        _dots(axes, (pairs["predicted"] + pairs["true"]) / 2, pairs["predicted"] - pairs["true"], ACCENT)
        for name, style in (("bias", "-"), ("lower_limit", "--"), ("upper_limit", "--")):
            axes.axhline(row[name], color=ALERT, linestyle=style, linewidth=1)
            axes.axhspan(row[f"{name}_low"], row[f"{name}_high"], color=ALERT, alpha=0.1, linewidth=0)
        title = f"{row['title']}: {printable(row['structure'])}"
        axes.set(title=title, xlabel="Mean of predicted and true", ylabel="Predicted − true")
        for axis in (axes.xaxis, axes.yaxis) if row["true_mean"] > 1000 else ():
            axis.set_major_formatter(EngFormatter(sep=""))
    return figure


def learning_curves(histories: dict[str, pd.DataFrame]) -> Figure:
    """A panel for each logged quantity, with a line for each fold."""
    logged = pd.concat(histories.values()).drop(columns="epoch").dropna(axis=1, how="all").columns
    columns = [name for name in CURVE_TITLES if name in logged] + [c for c in logged if c not in CURVE_TITLES]
    figure, panels = _panels(len(columns), height=2.7)
    for axes, column in zip(panels, columns, strict=True):
        for fold, history in histories.items():
            points = history.reindex(columns=["epoch", column]).dropna()
            marker = "." if len(points) < 15 else ""
            axes.plot(points["epoch"], points[column], marker=marker, linewidth=1.2, label=f"Fold {fold}")
        axes.set(title=CURVE_TITLES.get(column, column), xlabel="Epoch")
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
    if len(histories) > 1:
        figure.legend(handles=panels[0].lines, loc="outside lower center", ncols=10)
    return figure


def _dots(axes: Axes, x: pd.Series, y: pd.Series, colour: str) -> Line2D:
    return axes.plot(x, y, ".", color=colour, alpha=0.6, mew=0, rasterized=len(x) > MOST_VECTOR_DOTS)[0]


def _panels(count: int, *, height: float, columns: int | None = None) -> tuple[Figure, list[Axes]]:
    columns = columns or (3 if count <= 3 else 4)
    rows = math.ceil(count / columns)
    figure = Figure(figsize=(10.5, height * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, index + 1) for index in range(count)]
