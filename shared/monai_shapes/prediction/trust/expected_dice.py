"""The Dice to expect of a mask, from the network's confidence in it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from ...data.formats.grids import sample
from ...data.masks.values import bands

if TYPE_CHECKING:
    import pandas as pd


FEATURES = ("soft_dice", "stability", "inside", "peak", "size")
FAINT = 0.05
RIDGE = 0.1
NEWTON_STEPS = 25


def confidence_in(mask: np.ndarray, probabilities: np.ndarray) -> dict[str, float]:
    """Shares from 0 to 1, for a mask and its probabilities on the same pixels. All are 0 for an empty one."""
    width = probabilities.shape[-1]
    mask = sample(mask, probabilities.shape[-2:])  # A user's transform may have resized the view.
    rows, maps = mask.reshape(-1, width), probabilities.reshape(-1, width)
    sums, peak = np.zeros(5), 0.0
    for band in bands(rows):
        own = maps[band].astype(np.float32, copy=False)
        inside, noticed = own[rows[band]], own[own > FAINT]
        sums += np.array(
            [inside.size, inside.sum(), noticed.size, noticed.sum(), np.sum(noticed > 1 - FAINT)]
        )
        peak = max(peak, float(inside.max(initial=0)))
    size, inside_sum, noticed_size, noticed_sum, sure = sums.tolist()
    if not (size and noticed_size):
        return dict.fromkeys(FEATURES, 0.0)
    return {
        "soft_dice": 2 * inside_sum / (size + noticed_sum),
        "stability": sure / noticed_size,
        "inside": inside_sum / size,
        "peak": peak,
        "size": size / mask.size,
    }


@dataclass(frozen=True)
class DiceModel:
    """A logistic regression that corrects the soft Dice, which is what a calibrated network would score."""

    weights: Sequence[float]
    when_empty: float  # how often an empty mask was right

    @classmethod
    def fit(cls, rows: "pd.DataFrame") -> Self:
        """From held-out masks' `FEATURES` and `dice`."""
        is_empty = rows["size"] == 0
        offset, terms = _terms(rows.loc[~is_empty, list(FEATURES)].to_numpy(float))
        dice, weights = rows.loc[~is_empty, "dice"].to_numpy(float), np.zeros(terms.shape[1])
        for _ in range(NEWTON_STEPS):
            expected = _logistic(offset + terms @ weights)
            curvature = terms.T * (expected * (1 - expected)).clip(0.05) @ terms + RIDGE * np.eye(
                len(weights)
            )
            weights += np.linalg.solve(curvature, terms.T @ (dice - expected) - RIDGE * weights)
        return cls(weights.tolist(), float(rows.loc[is_empty, "dice"].sum() / max(is_empty.sum(), 1)))

    def __call__(self, confidence: "Mapping[str, float] | pd.DataFrame") -> np.ndarray:
        offset, terms = _terms(np.column_stack([confidence[name] for name in FEATURES]))
        return np.where(confidence["size"] > 0, _logistic(offset + terms @ self.weights), self.when_empty)


def _logistic(odds: np.ndarray) -> np.ndarray:
    return (1 + np.tanh(odds / 2)) / 2


def _terms(features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    shares = features.clip(1e-3, 1 - 1e-3)
    odds = np.log(shares / (1 - shares))
    return odds[:, 0], np.column_stack([np.ones(len(odds)), odds])
