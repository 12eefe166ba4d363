"""Folds that depend on the data and a seed alone, and never part a patient's images or near-duplicates."""

import logging
import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from ..errors import InputError
from .cases import LabelledData
from .groups.duplicates import duplicate_pairs
from .store import digest

logger = logging.getLogger(__name__)

SPLITS = ("grouped", "random", "given")
UNEVEN = 1.25  # a group is reported when it is this many times an even fold


def assign_folds(
    data: LabelledData, *, folds: int = 5, split: str = "grouped", split_seed: int = 0
) -> pd.DataFrame:
    """The columns case, image, group and fold, in the order of the cases.

    Folds are balanced in size, in the data set's classes and in which structures are present.
    Folds that the data set gives itself are kept.
    """
    if split not in SPLITS:
        raise InputError(f"split must be {' or '.join(SPLITS)}, not {split!r}")
    if not isinstance(folds, int) or folds < 2:
        raise InputError(f"folds must be a whole number of 2 or more, not {folds!r}")
    groups = find_groups(data)
    if split == "given":
        if not any(case.part == "train" for case in data.cases):
            raise InputError(f"{data.root}: the data gives no split of its own.")
        return _table(data, groups, [0 if case.part == "val" else -1 for case in data.cases])
    units = _members(groups if split == "grouped" else range(len(groups)))
    if any(case.fold is not None for case in data.cases):
        assigned = _given_folds(data, units, folds)
    else:
        _check_units(data, units, folds)
        assigned = _balanced_folds(data, units, folds, split_seed)
    return _table(data, groups, assigned)


def unsplit(data: LabelledData) -> pd.DataFrame:
    """The same table with every case in fold 0."""
    return _table(data, find_groups(data), [0] * len(data.cases))


def leak_notes(data: LabelledData, splits: pd.DataFrame) -> list[str]:
    """A sentence for each way in which the data's own split puts a patient or a picture on both sides."""
    trained = set(splits["group"][splits["fold"] < 0])
    count = int(splits["group"][splits["fold"] >= 0].isin(trained).sum())
    return [f"Leak: {count} validation images share a patient or a picture with training images."] * bool(
        count
    )


def _table(data: LabelledData, groups: list[int], assigned: list[int]) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "case": [case.name for case in data.cases],
            "image": [Path(os.path.relpath(case.image, data.root)).as_posix() for case in data.cases],
            "group": groups,
            "fold": assigned,
        }
    )


def find_groups(data: LabelledData) -> list[int]:
    """For each case, a number from 0 that it shares with its patient's images and its near-duplicates."""
    leader = list(range(len(data.cases)))

    def top(index: int) -> int:
        while leader[index] != index:
            leader[index] = leader[leader[index]]
            index = leader[index]
        return index

    first: dict[str, int] = {}
    patients = [(first.setdefault(c.patient, i), i) for i, c in enumerate(data.cases) if c.patient]
    for one, other in [*patients, *duplicate_pairs(data)]:
        low, high = sorted((top(one), top(other)))
        leader[high] = low
    numbers: dict[int, int] = {}
    return [numbers.setdefault(top(index), len(numbers)) for index in range(len(leader))]


def _members(groups: Sequence[int]) -> list[list[int]]:
    members = defaultdict(list)
    for index, group in enumerate(groups):
        members[group].append(index)
    return list(members.values())


def _balanced_folds(data: LabelledData, units: list[list[int]], folds: int, seed: int) -> list[int]:
    """Largest first, each unit joins the fold where it adds least to the sum of squared counts.

    Cases are counted by stratum and in all.
    A hash of the seed and a case's name does the shuffling, so no random generator's version matters.
    """
    counts: list[Counter] = [Counter() for _ in range(folds)]
    assigned = [0] * len(data.cases)
    for unit in sorted(units, key=lambda unit: (-len(unit), digest(seed, data.cases[unit[0]].name))):
        strata: Counter = Counter((data.cases[i].stratum, *data.present(data.cases[i])) for i in unit)
        strata["all"] = len(unit)
        costs = [(sum(n * count[stratum] for stratum, n in strata.items()), count["all"]) for count in counts]
        fold = costs.index(min(costs))
        counts[fold].update(strata)
        for index in unit:
            assigned[index] = fold
    return assigned


def _check_units(data: LabelledData, units: list[list[int]], folds: int) -> None:
    way_out = (
        "Use fewer folds or more data. If DICOM headers share a placeholder ID, give the true groups in a "
        "cases.csv. With split=random groups are ignored, and scores may be too high."
    )
    if len(data.cases) < folds:
        raise InputError(f"{data.root}: {len(data.cases)} cases are too few for {folds} folds.")
    if len(units) < folds:
        raise InputError(
            f"{data.root}: patients and near-duplicates join the {len(data.cases)} cases into {len(units)} "
            f"group{'s' if len(units) > 1 else ''}, too few for {folds} folds. {way_out}"
        )
    largest, even = max(units, key=len), -(-len(data.cases) // folds)
    if len(largest) > UNEVEN * even:
        logger.warning(
            f"The folds are uneven: the group of {data.cases[largest[0]].name} holds {len(largest)} cases, "
            f"and an even fold {even}. {way_out}"
        )


def _given_folds(data: LabelledData, units: list[list[int]], folds: int) -> list[int]:
    if missing := [case.name for case in data.cases if case.fold is None]:
        raise InputError(f"{data.root}: give every case a fold, or none. It is missing for {_some(missing)}.")
    given = [case.fold or 0 for case in data.cases]
    numbers = sorted(set(given))
    if len(numbers) != folds:
        raise InputError(
            f"{data.root}: the data gives {len(numbers)} folds, not {folds}. Set folds to match."
        )
    if torn := [unit for unit in units if len({given[index] for index in unit}) > 1]:
        lines = (f"  {_some([f'{data.cases[i].name} (fold {given[i]})' for i in unit])}" for unit in torn)
        raise InputError(
            f"{data.root}: the given folds part a patient's images or near-duplicates. Mend or remove the "
            "folds, or keep them as they are with split=random.\n" + "\n".join(lines)
        )
    logger.info("The data set's own folds %s are used as folds 0 to %d.", numbers, folds - 1)
    return [numbers.index(fold) for fold in given]


def _some(names: list[str]) -> str:
    return ", ".join(names[:8]) + (f" and {len(names) - 8} more" if len(names) > 8 else "")
