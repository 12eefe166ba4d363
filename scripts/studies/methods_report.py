"""The tables and the figure of the study of the methods.

python -m scripts.studies.methods_report OUTPUT docs/images/labels.png
"""

import argparse
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure
from scipy import stats

from monai_shapes.reports.charts import chart_style

from .methods import METHODS

PLAIN, CLEANED = ("affine", "mask"), ("affine", "largest component")
COMPARISONS = {  # a method and its output, then the control's
    "Stronger affine, against the usual": (("strong affine", "mask"), PLAIN),
    "Warp, against the usual affine": (("warp", "mask"), PLAIN),
    "Warp, against stronger affine": (("warp", "mask"), ("strong affine", "mask")),
    "Warped test-time views, against shifted ones": (("warp", "warped views"), ("warp", "shifted views")),
    "Largest component, against none": (CLEANED, PLAIN),
    "HBSN loss": (("hbsn", "mask"), CLEANED),
    "Exact loss": (("exact", "mask"), CLEANED),
    "SPGNet's mask": (("spgnet", "mask"), CLEANED),
    "SPGNet's contour": (("spgnet", "contour"), CLEANED),
    "LHMCF-Net": (("lhmcf", "mask"), CLEANED),
    "LHMCF-Net's flow, against its φ⁰": (("lhmcf", "mask"), ("lhmcf", "phi0")),
    "`foundation`, against `compact`": (("default", "mask"), ("compact", "mask")),
}
SITUATIONS = {  # labels, pretrained, test images
    **{f"{labels} labels": (labels, True, "clean") for labels in (8, 24, 100)},
    "Not pretrained": (24, False, "clean"),
    **{spoiled.capitalize(): (24, True, spoiled) for spoiled in ("occluded", "noisy", "low contrast")},
}
MEASURES = {"dice": 100, "hd95": 1, "shape_fault": 100}  # and the factor that each is shown with
TITLES = {"busi": "BUSI", "kvasir": "Kvasir-SEG", "chest": "Chest X-rays"}
CURVES = {
    "default": "The default: foundation",
    "affine": "Affine",
    "strong affine": "Stronger affine",
    "warp": "Conformal warp",
    "hbsn": "HBSN loss",
    "exact": "Exact loss",
    "spgnet": "SPGNet",
    "lhmcf": "LHMCF-Net",
}


def read_trials(output: Path) -> pd.DataFrame:
    trials = pd.concat(map(pd.read_csv, [*output.glob("final/*.csv"), *output.glob("presets/*.csv")]))
    method_of = {arm: method for method, settings in METHODS.items() for arm in settings}
    return trials.assign(method=trials["arm"].replace(method_of))


def difference(trials: pd.DataFrame, measure: str, pair: tuple, situation: tuple) -> str:
    """The mean over the paired trainings, with Student's 95% interval. Bold if that excludes 0."""
    rows = trials[(trials[["labels", "pretrained", "condition"]] == situation).all(axis=1)]
    table = rows.pivot(index=["data", "fold"], columns=["method", "output"], values=measure)
    if not set(pair) <= set(table) or len(paired := (table[pair[0]] - table[pair[1]]).dropna()) < 3:
        return ""
    paired *= MEASURES[measure]
    low, high = stats.ttest_1samp(paired, 0).confidence_interval()
    text = f"{paired.mean():+.1f} ± {(high - low) / 2:.1f}".replace("-", "−")
    return f"**{text}**" if low * high > 0 else text


def markdown(trials: pd.DataFrame, columns: dict[str, tuple[str, tuple]]) -> str:
    rows = [["", *columns], ["---"] * (len(columns) + 1)]
    for name, pair in COMPARISONS.items():
        rows.append([name, *(difference(trials, measure, pair, each) for measure, each in columns.values())])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def dice_by_labels(trials: pd.DataFrame) -> Figure:
    clean = trials.query("pretrained and condition == 'clean' and output == 'mask'")
    means, figure = (
        clean.groupby(["data", "method", "labels"])["dice"].mean(),
        Figure((10, 3.4), layout="constrained"),
    )
    for axes, (data, title) in zip(figure.subplots(1, len(TITLES)), TITLES.items(), strict=True):
        for method, label in CURVES.items():
            style = {"color": "black", "linewidth": 2.2} if method == "default" else {"linewidth": 1.1}
            axes.plot(means[data, method], marker="o", markersize=3, label=label, **style)
        axes.set(title=title, xscale="log", xlabel="Labelled images")
        axes.set_xticks(ticks := means[data, "affine"].index, map(str, ticks))
        axes.minorticks_off()
    figure.axes[0].set_ylabel("Dice")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside right center")
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("output", type=Path)
    parser.add_argument("figure", type=Path)
    args = parser.parse_args()
    trials = read_trials(args.output)
    for measure in MEASURES:
        print(
            f"\n{measure}\n{markdown(trials, {name: (measure, each) for name, each in SITUATIONS.items()})}"
        )
    with chart_style():
        dice_by_labels(trials).savefig(args.figure, dpi=130)


if __name__ == "__main__":
    main()
