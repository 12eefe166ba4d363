"""Families of names, such as `12_HC` and `12_2HC`, or `01L` and `01R`."""

import re
from collections import defaultdict
from collections.abc import Collection

from ..layouts.names import RUNS, fold_case, template

MIN_FAMILIES = 5  # fewer different words are classes or sources, not people
SIDES = frozenset({"left", "right", "l", "r", "od", "os", "pre", "post", "ed", "es", "cc", "mlo"})

Words = tuple[str, ...]


def families(names: Collection[str]) -> dict[str, str]:
    """For each name that has relatives: its start, up to the first number or word that tells people apart."""
    distinct = {fold_case(name) for name in names}
    # Random names have no pattern in common, and their first digits mean nothing.
    are_random = len(set(map(template, distinct))) > max(MIN_FAMILIES, len(distinct) / 2)
    pattern = re.compile(r"[^\W_]+") if are_random else RUNS
    words = {name: tuple(word for word in pattern.findall(name) if word not in SIDES) for name in distinct}
    keys: dict[str, str] = {}
    open_branches = [(0, sorted(distinct))]
    while open_branches:
        depth, members = open_branches.pop()
        branches = defaultdict(list)
        for name in members:
            branches[words[name][: depth + 1]].append(name)
        for start, own in branches.items():
            if len(own) == 1:
                continue
            is_number = bool(start) and any(map(str.isdigit, start[-1]))
            is_choice = len(branches) > 1 or len(own) <= len(distinct) / MIN_FAMILIES
            if len(start) <= depth or len(branches) >= MIN_FAMILIES or (is_number and is_choice):
                keys |= dict.fromkeys(own, " ".join(start))
            else:
                open_branches.append((depth + 1, own))
    return {name: keys[fold_case(name)] for name in names if keys.get(fold_case(name))}
