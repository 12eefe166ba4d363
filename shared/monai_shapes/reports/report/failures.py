"""Where a model fails, in a few sentences for the top of its report."""

from collections.abc import Iterator

import pandas as pd

from ..text import counted, number

POOR_DICE = 0.5
# Smaller gaps in Dice, and smaller errors in area, are not worth a sentence.
LEAST_GAP, LEAST_BIAS = 0.02, 0.03
FEWEST_FOR_QUARTERS = 20


def failures(scores: pd.DataFrame) -> list[str]:
    present = scores[scores["true_pixels"] > 0]
    sentences = list(_about_masks(present)) if len(present) else []
    if absent := len(scores) - len(present):
        alarms = scores["false_alarm"].sum()
        sentences.append(
            f"Where the structure is absent, something is marked in {alarms} of {counted(absent, 'mask')} "
            f"({alarms / absent:.0%}). These are in no mean."
        )
    else:
        sentences.append(
            "No case lacks a structure, so false alarms are not measured. "
            "A network that never saw such a case tends to mark something in it."
        )
    return sentences


def _about_masks(present: pd.DataFrame) -> Iterator[str]:
    if poor := (present["dice"] < POOR_DICE).sum():
        elsewhere = ((present["dice"] == 0) & (present["missed"] == 0)).sum()
        yield (
            f"Dice is below {POOR_DICE} for {poor} of {counted(len(present), 'mask')} "
            f"({poor / len(present):.0%}): {present['missed'].sum()} empty, and "
            f"{elsewhere} wholly in the wrong place."
        )
    else:
        yield f"No mask has a Dice below {POOR_DICE}. The lowest is {number(present['dice'].min())}."
    by_structure = present.groupby("structure")
    if (means := by_structure["dice"].mean()).max() - means.min() >= LEAST_GAP:
        yield f"The hardest structure is {means.idxmin()}, with a Dice of {number(means.min())}."
    if len(present) >= FEWEST_FOR_QUARTERS:
        rank = by_structure["true_pixels"].rank(pct=True)
        for size, chosen in (("smallest", rank <= 0.25), ("largest", rank > 0.75)):
            own, rest = present["dice"][chosen].mean(), present["dice"][~chosen].mean()
            if rest - own >= LEAST_GAP:
                yield f"The {size} quarter of objects has a Dice of {number(own)}, the rest {number(rest)}."
    if abs(bias := (present["predicted_pixels"] / present["true_pixels"]).median() - 1) >= LEAST_BIAS:
        yield f"The median mask is {abs(bias):.0%} too {'large' if bias > 0 else 'small'}."
    if faults := int(present["shape_fault"].sum()):
        yield f"The number of connected components or holes is wrong in {counted(faults, 'mask')}."
