"""Folds that depend on the data and a seed alone, and never part a patient's images or near-duplicates."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Sequence

import pandas as pd

from ..errors import InputError
from .cases import Case, LabelledData
from .groups.duplicates import copies_among, linked_groups
from .layouts.names import TEST, TRAIN, VAL, relative
from .opening.questions import option, question, some
from .store import digest

logger = logging.getLogger(__name__)

SPLITS = ("grouped", "random", "given")
UNEVEN = 1.25  # a group is reported when it is this many times an even fold


def assign_folds(
    data: LabelledData, *, folds: int = 5, split: str = "grouped", split_seed: int = 0
) -> pd.DataFrame:
    """The columns case, image, group and fold, in the order of the cases.

    Folds are balanced in size, in the data set's classes and in which structures are present.
    Folds that the data set gives itself are kept. With `given`, training cases get -1 and validation cases 0.
    """
    if split not in SPLITS:
        raise InputError(f"split must be grouped, random or given, not {split!r}")
    if not isinstance(folds, int) or folds < 2:
        raise InputError(f"folds must be a whole number of 2 or more, not {folds!r}")
    groups = find_groups(data)
    if split == "given":
        if not any(case.part == TRAIN for case in data.cases):
            raise InputError(
                f"{data.root}: split is given, but the data has no training part of its own, such as a "
                "folder train/ beside val/ or test/, or a column `split`."
            )
        return _table(data, groups, [0 if case.part == VAL else -1 for case in data.cases])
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


def leaks(data: LabelledData, splits: pd.DataFrame) -> dict[str, list[tuple[Case, Case]]]:
    """By sentence: the scored cases of a ready split, each with a trained-on case of its group."""
    found = {}
    if data.test:
        cases = [*data.cases, *data.test.cases]
        groups = _groups(cases, data.channel_files)
        found["test images share a patient or a picture with the other images"] = _across(cases, groups, TEST)
    if (splits["fold"] < 0).any():
        pairs = _across(data.cases, splits["group"].tolist(), VAL)
        found["validation images share a patient or a picture with training images"] = pairs
    return {
        f"Leak: {len(pairs)} {text}, so their scores may be too high.": pairs
        for text, pairs in found.items()
        if pairs
    }


def leak_notes(data: LabelledData, splits: pd.DataFrame) -> list[str]:
    """What the data's own split puts on both sides, in counts and without names."""
    return list(leaks(data, splits))


def _across(cases: Sequence[Case], groups: Sequence[int], part: str) -> list[tuple[Case, Case]]:
    others = {group: case for case, group in zip(cases, groups, strict=True) if case.part != part}
    return [
        (c, others[group])
        for c, group in zip(cases, groups, strict=True)
        if c.part == part and group in others
    ]


def _table(data: LabelledData, groups: list[int], assigned: list[int]) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "case": [case.name for case in data.cases],
            "image": [relative(case.image, data.root) for case in data.cases],
            "group": groups,
            "fold": assigned,
        }
    )


def find_groups(data: LabelledData) -> list[int]:
    """For each case, a number from 0 that it shares with its patient's images and its near-duplicates."""
    return _groups(data.cases, data.channel_files)


def _groups(cases: Sequence[Case], files: int) -> list[int]:
    return linked_groups([case.links for case in cases], copies_among(cases, files))


def _members(groups: Sequence[int | str]) -> list[list[int]]:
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
        "Use fewer folds or more data, or name the true patients with group_by or in a cases.csv. "
        "With split=random groups are ignored, and scores may be too high."
    )
    largest, even = max(units, key=len), -(-len(data.cases) // folds)
    if len(data.cases) < folds:
        raise InputError(f"{data.root}: {len(data.cases)} cases are too few for {folds} folds.")
    if len(units) < folds:
        doubt = (
            f"{data.root}: patients and near-duplicates join the {len(data.cases)} cases into {len(units)} "
            f"group{'s' if len(units) > 1 else ''}, too few for {folds} folds."
        )
        if not (answers := _regroupings(data, folds)):
            raise InputError(f"{doubt} {way_out}")
        if len(units) > 1:
            answers[option("folds", len(units))] = "The groups are right"
        examples = some(relative(data.cases[index].image, data.root) for index in largest)
        raise question(f"{doubt} Are {examples} of one patient?", answers)
    if len(largest) > UNEVEN * even:
        logger.warning(
            f"The folds are uneven: the largest group holds {len(largest)} cases, "
            f"and an even fold {even}. {way_out}"
        )


def _regroupings(data: LabelledData, folds: int) -> dict[str, str]:
    """The values of `group_by` that give enough groups, each in another way."""
    paths = [relative(c.image, data.root) for part in (data, data.test) if part for c in part.cases]
    answers, seen = {}, []
    for pattern, reading in data.regroupings.items():
        keys = [match[1] for path in paths if (match := re.search(pattern, path))]
        groups = _members(keys[: len(data.cases)])
        if len(keys) == len(paths) and len(groups) >= folds and groups not in seen:
            answers[option("group_by", pattern)] = f"{reading} ({len(groups)} patients)"
            seen.append(groups)
    return answers


def _given_folds(data: LabelledData, units: list[list[int]], folds: int) -> list[int]:
    if missing := [case.name for case in data.cases if case.fold is None]:
        raise InputError(
            f"{data.root}: give every case a fold, or none. It is missing for {some(missing, 8)}."
        )
    given = [case.fold or 0 for case in data.cases]
    numbers = sorted(set(given))
    if len(numbers) != folds:
        raise InputError(
            f"{data.root}: the data gives {len(numbers)} folds, not {folds}. Set folds to match."
        )
    if torn := [unit for unit in units if len({given[index] for index in unit}) > 1]:
        lines = (f"  {some([f'{data.cases[i].name} (fold {given[i]})' for i in unit], 8)}" for unit in torn)
        raise InputError(
            f"{data.root}: the given folds part a patient's images or near-duplicates. Mend or remove the "
            "folds, name the true patients with group_by, or keep the folds with split=random.\n"
            + "\n".join(lines)
        )
    logger.info("The data set's own folds %s are used as folds 0 to %d.", numbers, folds - 1)
    return [numbers.index(fold) for fold in given]
