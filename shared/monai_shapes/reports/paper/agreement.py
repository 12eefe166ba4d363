"""How predicted measurements agree with true ones: Bland–Altman's bias and limits, and the ICC."""

import numpy as np
import pandas as pd

from ...geometry.measurements import MEASUREMENTS
from ..statistics import bootstrap_statistics

RATIOS = ("circularity", "solidity")
STATISTICS = ("bias", "lower_limit", "upper_limit", "icc")
FEWEST_PAIRS = 3


def paired(measurements: pd.DataFrame, name: str) -> pd.DataFrame:
    """`group`, `predicted` and `true`, where the structure is present. A miss has size 0, and no shape."""
    rows = measurements[measurements["true_area"] > 0]
    predicted = rows[name] if name in RATIOS else rows[name].fillna(0)
    return pd.DataFrame(
        {"group": rows["group"], "predicted": predicted, "true": rows[f"true_{name}"]}
    ).dropna()


def agreement_table(measurements: pd.DataFrame) -> pd.DataFrame:
    """A row for each structure, unit and measurement. Each statistic has a 95% interval over groups."""
    rows = []
    for (structure, unit), own in measurements.groupby(["structure", "unit"], sort=False):
        for name in filter(measurements.__contains__, ("volume_ml", *MEASUREMENTS)):
            if len(pairs := paired(own, name)) >= FEWEST_PAIRS:
                names = {
                    "structure": structure,
                    "measurement": name,
                    "unit": unit,
                    "title": _title(name, unit),
                }
                rows.append(
                    names | {"masks": len(pairs), "true_mean": pairs["true"].mean()} | agreement(pairs)
                )
    return pd.DataFrame(rows)


def agreement(pairs: pd.DataFrame) -> dict[str, float]:
    values = pairs[["predicted", "true"]].to_numpy(float) - pairs["true"].mean()
    products = (values[:, :, None] * values[:, None]).reshape(-1, 4)
    estimates = bootstrap_statistics(
        np.c_[np.ones(len(values)), values, products], pairs["group"], _from_sums
    )
    return {
        f"{name}{end}": float(value)
        for name, row in zip(STATISTICS, estimates, strict=True)
        for end, value in zip(("", "_low", "_high"), row, strict=True)
    }


def icc(count: np.ndarray | int, means: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """Shrout and Fleiss's ICC(2,1), of absolute agreement, from k raters' means `(..., k)` and covariance."""
    k = means.shape[-1]
    subjects, raters = covariance.sum((-2, -1)) / k, count * means.var(-1, ddof=1)
    error = (np.trace(covariance, axis1=-2, axis2=-1) - subjects) / (k - 1)
    return (subjects - error) / (subjects + (k - 1) * error + k * (raters - error) / count)


def _title(name: str, unit: str) -> str:
    if name == "volume_ml":
        return "Volume (ml)"
    title = name.replace("max", "largest").replace("_", " ").capitalize()
    return title if name in RATIOS else f"{title} ({unit}{'²' * (name == 'area')})"


def _from_sums(sums: np.ndarray) -> np.ndarray:
    """From each sample's count, sums and sums of products `(B, 7)` to its `STATISTICS`."""
    count, means = sums[:, 0], sums[:, 1:3] / sums[:, :1]
    scatter = sums[:, 3:].reshape(-1, 2, 2) - sums[:, 1:3, None] * means[:, None]
    covariance, contrast = scatter / (count - 1)[:, None, None], np.array([1, -1])
    bias, spread = means @ contrast, 1.96 * np.sqrt((covariance @ contrast @ contrast).clip(0))
    return np.column_stack([bias, bias - spread, bias + spread, icc(count, means, covariance)])
