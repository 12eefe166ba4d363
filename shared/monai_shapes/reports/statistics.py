"""Intervals and tests whose unit is the group: images of one patient are not independent evidence.

`rows` is a table with the columns `group` and `structure`. A column's mean is the mean of its structures'
means, as in the summary. Random draws have a fixed seed, so the same scores give the same figures.
"""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import pandas as pd
from scipy.special import ndtr, stdtrit
from scipy.stats import ttest_1samp

Interval = tuple[float, float]

# Even the whole range of fewer groups is far from a 95% interval.
FEWEST_GROUPS = 5
RESAMPLES = 2000
_NUMBERS_AT_ONCE = 1_000_000


def mean_over_structures(rows: pd.DataFrame, column: str) -> float:
    return float(rows.groupby("structure")[column].mean().mean())


def bootstrap_intervals(
    rows: pd.DataFrame, columns: Sequence[str], *, level: float = 0.95, resamples: int = RESAMPLES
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


def bootstrap_statistics(
    values: np.ndarray, groups: pd.Series, of_sums: Callable[[np.ndarray], np.ndarray], *, level: float = 0.95
) -> np.ndarray:
    """Each statistic's estimate, low and high end, `(S, 3)`.

    `of_sums` maps the column sums `(B, C)` of samples of the `values` to their statistics `(B, S)`.
    """
    group, names = pd.factorize(groups, sort=True)
    sums = np.zeros((len(names), values.shape[1]))
    np.add.at(sums, group, values)
    with np.errstate(invalid="ignore", divide="ignore"):
        estimates = of_sums(sums.sum(axis=0, keepdims=True))[0]
        table = np.column_stack([estimates, np.full((len(estimates), 2), np.nan)])
        if len(names) >= FEWEST_GROUPS:
            resampled = np.concatenate([of_sums(w @ sums) for w in _resampled(len(names), RESAMPLES)])
            tail, defined = _widened_tail(level, len(names)), np.isfinite(estimates)
            table[defined, 1:] = np.nanquantile(resampled[:, defined], [tail, 1 - tail], axis=0).T
    return table


def sign_flip_test(
    rows: pd.DataFrame, column: str, *, level: float = 0.95, flips: int = 20_000
) -> tuple[float, Interval]:
    """The two-sided p of paired differences, and the interval of the means that the test does not reject.

    If runs do not differ, each group's difference could as well have had the other sign. Flipping some groups
    lowers the total just when their own mean is positive, so both results come from the means of subsets.
    """
    sums, counts = (totals[:, 0] for totals in _group_totals(rows, [column]))
    shares = (np.stack([sums, counts]) / np.maximum(counts.sum(axis=0), 1)).sum(axis=2).T
    shares = shares[counts.any(axis=1)]
    total, weight = np.concatenate([subsets @ shares for subsets in _subsets(len(shares), flips)]).T
    means = np.sort(total[weight > 0] / weight[weight > 0]).round(12)  # Ties must survive rounding errors.
    unflipped = len(weight) - len(means)
    p = 2 * (unflipped + min(np.count_nonzero(means <= 0), np.count_nonzero(means >= 0))) / len(weight)
    rejected = math.floor((1 - level) / 2 * len(weight)) - unflipped
    interval = (
        (float(means[rejected]), float(means[-1 - rejected])) if rejected >= 0 else (math.nan, math.nan)
    )
    return min(float(p), 1.0), interval


def t_test_p(differences: np.ndarray) -> float:
    """Two-sided p of Student's test that the mean is 0. NaN for fewer than two values."""
    if len(differences) < 2:
        return math.nan
    if np.ptp(differences) < 1e-12:
        return float(differences.mean() == 0)
    return float(ttest_1samp(differences, 0).pvalue)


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


def _subsets(groups: int, flips: int) -> Iterator[np.ndarray]:
    """Batches `(subsets, groups)`: all of them, or else the empty one and `flips` random ones."""
    if 2**groups <= flips:
        yield np.arange(2**groups)[:, None] >> np.arange(groups) & 1
        return
    random = np.random.default_rng(0)
    yield np.zeros((1, groups))
    for count in _batches(flips, groups):
        yield random.integers(0, 2, (count, groups), dtype=bool)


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
