"""How often `compare` finds a difference between runs that have none, and how often it finds a real one."""

import argparse

import numpy as np
import pandas as pd
from scipy import stats

from monai_shapes.reports.compare import COMPARED
from monai_shapes.reports.differences import LEVEL, UNCLEAR, paired_differences

FOLDS = 5
SCENARIOS = {
    "No difference, 100 groups": {},
    "No difference, 30 groups": {"groups": 30},
    "No difference but luck in training (0.01 a fold)": {"luck": 0.01},
    "Dice higher by 0.04": {"gain": 0.04},
}


def simulated_run(
    random: np.random.Generator, group: np.ndarray, *, luck: float = 0, gain: float = 0
) -> pd.DataFrame:
    """Skewed errors, mostly shared within a group. `luck` is the deviation of what a whole fold gains."""
    shared = random.exponential(0.05, (group.max() + 1, 3))[group]
    own = random.exponential(0.02, (len(group), 3))
    error = shared + own + random.normal(0, luck, (FOLDS, 1))[group % FOLDS]
    return pd.DataFrame(
        {
            "group": group,
            "fold": group % FOLDS,
            "structure": "lesion",
            "dice": 0.85 + gain - error[:, 0],
            "hd95": 100 * error[:, 1],
            "shape_fault": (error[:, 0] > 0.12).astype(int),
            "signature_distance": error[:, 2],
        }
    )


def rates(trials: int, *, groups: int = 100, luck: float = 0, gain: float = 0) -> dict[str, float]:
    """The shares of tables, each of two runs and four measures, in which something happens at least once."""
    random = np.random.default_rng(0)
    outcomes = []
    for _ in range(trials):
        group = np.repeat(np.arange(groups), random.integers(1, 6, groups))
        baseline = simulated_run(random, group, luck=luck)
        others = {name: simulated_run(random, group, luck=luck, gain=gain) for name in "ab"}
        table = paired_differences(baseline, others, list(COMPARED), flips=4000)
        truth = gain * (table["measure"] == "dice")
        naive = [
            stats.ttest_rel(run[list(COMPARED)], baseline[list(COMPARED)]).pvalue for run in others.values()
        ]
        outcomes.append(
            {
                "Better or worse": table["verdict"].isin(["better", "worse"]).any(),
                "Any verdict": (table["verdict"] != UNCLEAR).any(),
                "An interval misses": ((table["low"] > truth) | (table["high"] < truth)).any(),
                "Plain t-tests by image": np.min(naive) <= LEVEL,
            }
        )
    return pd.DataFrame(outcomes).mean().to_dict()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=400)
    trials = parser.parse_args().trials
    print(pd.DataFrame({name: rates(trials, **options) for name, options in SCENARIOS.items()}).T.to_string())


if __name__ == "__main__":
    main()
