"""Paired differences between runs on the same cases, with their intervals, tests and verdicts."""

import pandas as pd

from ..metrics.measures import MEASURES
from .statistics import mean_over_structures, sign_flip_test, t_test_p

LEVEL = 0.05
UNCLEAR = "no clear difference"


def paired_differences(
    baseline: pd.DataFrame, others: dict[str, pd.DataFrame], measures: list[str], *, flips: int = 20_000
) -> pd.DataFrame:
    """A row for each other run and measure. The tables of scores must match row for row.

    A mask counts where both runs have a value. The intervals and `p` have Bonferroni's correction.
    """
    defined = {
        name: [m for m in measures if (scores[m] - baseline[m]).notna().any()]
        for name, scores in others.items()
    }
    tests = sum(map(len, defined.values()))
    rows = []
    for name, scores in others.items():
        changes = baseline.assign(**{measure: scores[measure] - baseline[measure] for measure in measures})
        for measure in defined[name]:
            paired = changes[measure].notna()
            p, (low, high) = sign_flip_test(changes, measure, level=1 - LEVEL / tests, flips=flips)
            by_fold = changes.groupby(["fold", "structure"])[measure].mean().groupby("fold").mean().dropna()
            rows.append(
                {
                    "run": name,
                    "measure": measure,
                    "masks": int(paired.sum()),
                    "baseline_mean": mean_over_structures(baseline[paired], measure),
                    "mean": mean_over_structures(scores[paired], measure),
                    "difference": mean_over_structures(changes, measure),
                    "low": low,
                    "high": high,
                    "p": min(p * tests, 1.0),
                    "p_folds": t_test_p(by_fold.to_numpy()),
                }
            )
    table = pd.DataFrame(rows)
    return table.assign(verdict=[_verdict(row) for _, row in table.iterrows()])


def _verdict(row: pd.Series) -> str:
    """Luck in training moves all of a fold's cases together, and only the spread between folds shows it."""
    if row["p"] > LEVEL:
        return UNCLEAR
    direction = "better" if (row["difference"] > 0) == MEASURES[row["measure"]].higher_is_better else "worse"
    return direction if row["p_folds"] <= LEVEL else f"perhaps {direction}"
