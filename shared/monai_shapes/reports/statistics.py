"""Intervals and tests whose unit is the group: images of one patient are not independent evidence.

`rows` is a table with the columns `group` and `structure`. A column's mean is the mean of its structures'
means, as in the summary. Random draws have a fixed seed, so the same scores give the same figures.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from scipy.special import ndtr, stdtr, stdtrit

Interval = tuple[float, float]

# Even the whole range of fewer groups is far from a 95% interval.
FEWEST_GROUPS = 5
_NUMBERS_AT_ONCE = 1_000_000


def mean_over_structures(rows: pd.DataFrame, column: str) -> float:
    return float(rows.groupby("structure")[column].mean().mean())


def bootstrap_intervals(
    rows: pd.DataFrame, columns: Sequence[str], *, level: float = 0.95, resamples: int = 2000
) -> dict[str, Interval]:
    """Percentile intervals of the columns' means, from resampling whole groups. NaN for too few groups."""
    intervals = dict.fromkeys(columns, (math.nan, math.nan))
    sums, counts = _group_totals(rows, columns)
    informative = counts.any(axis=2).sum(axis=0)
    if not (informative >= FEWEST_GROUPS).any():
        return intervals
    means = np.concatenate([_weighted_means(w, sums, counts) for w in _resampled(len(sums), resamples)])
    for column, resampled, groups in zip(columns, means.T, informative, strict=True):
        if groups >= FEWEST_GROUPS:
            tail = _widened_tail(level, groups)
            low, high = np.nanquantile(resampled, [tail, 1 - tail])
            intervals[column] = float(low), float(high)
    return intervals


def sign_flip_p(rows: pd.DataFrame, column: str, *, flips: int = 20_000) -> float:
    """Two-sided p of a column of paired differences, if each group's could as well have had the other sign.

    Exact where there are no more sign patterns than `flips`.
    """
    sums, counts = (totals[:, 0] for totals in _group_totals(rows, [column]))
    shares = (sums / np.maximum(counts.sum(axis=0), 1)).sum(axis=1)
    shares = shares[shares != 0]
    threshold = abs(shares.sum()) - 1e-9 * np.abs(shares).sum()  # Ties must survive rounding.
    if 2 ** len(shares) <= flips:
        patterns = np.arange(2 ** len(shares))[:, None] >> np.arange(len(shares)) & 1
        return float(np.mean(np.abs((2 * patterns - 1) @ shares) >= threshold))
    random, as_large = np.random.default_rng(0), 0
    for count in _batches(flips, len(shares)):
        kept = random.integers(0, 2, (count, len(shares)), dtype=bool)
        as_large += int(np.count_nonzero(np.abs(2 * (kept @ shares) - shares.sum()) >= threshold))
    return (as_large + 1) / (flips + 1)


def t_test_p(differences: np.ndarray) -> float:
    """Two-sided p of Student's test that the mean is 0. NaN for fewer than two values."""
    if len(differences) < 2:
        return math.nan
    error = differences.std(ddof=1) / math.sqrt(len(differences))
    if error == 0:
        return float(differences.mean() == 0)
    return float(2 * stdtr(len(differences) - 1, -abs(differences.mean()) / error))


def holm(p_values: np.ndarray) -> np.ndarray:
    """Adjusted so that the chance of any false alarm among them is at most the level."""
    order = np.argsort(p_values)
    adjusted = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)[np.argsort(order)]


def _group_totals(rows: pd.DataFrame, columns: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """The sums and the counts of the defined values, each `(groups, columns, structures)`."""
    group, groups = pd.factorize(rows["group"], sort=True)
    structure, structures = pd.factorize(rows["structure"], sort=True)
    values = rows[list(columns)].to_numpy(float)
    sums, counts = np.zeros((2, len(groups), len(columns), len(structures)))
    cells = group[:, None], np.arange(len(columns)), structure[:, None]
    np.add.at(sums, cells, np.nan_to_num(values))
    np.add.at(counts, cells, ~np.isnan(values))
    return sums, counts


def _resampled(groups: int, resamples: int) -> Iterator[np.ndarray]:
    """Batches `(resamples, groups)` of how often each group was drawn."""
    random = np.random.default_rng(0)
    for count in _batches(resamples, groups):
        drawn = random.integers(0, groups, (count, groups)) + groups * np.arange(count)[:, None]
        yield np.bincount(drawn.ravel(), minlength=drawn.size).reshape(drawn.shape).astype(float)


def _weighted_means(weights: np.ndarray, sums: np.ndarray, counts: np.ndarray) -> np.ndarray:
    total, count = np.tensordot(weights, sums, 1), np.tensordot(weights, counts, 1)
    with np.errstate(invalid="ignore"):
        return (total / np.maximum(count, 1)).sum(axis=2) / (count > 0).sum(axis=2)


def _widened_tail(level: float, groups: int) -> float:
    """Plain percentiles are too narrow for few groups: move them out to where Student's t would be."""
    return float(ndtr(math.sqrt(groups / (groups - 1)) * stdtrit(groups - 1, (1 - level) / 2)))


def _batches(total: int, numbers_each: int) -> Iterator[int]:
    size = max(1, _NUMBERS_AT_ONCE // numbers_each)
    return (min(size, total - start) for start in range(0, total, size))
