"""Families of names, such as `12_HC` and `12_2HC`, `01L` and `01R`, or `AP_7` and `LAT_7`."""

import re
from collections import defaultdict
from collections.abc import Collection

from ..layouts.names import PARTS, RUNS, fold_case, template

MIN_FAMILIES = 5  # fewer different words are classes or sources, not people
SIDES = frozenset({"left", "right", "l", "r", "od", "os", "pre", "post", "ed", "es", "cc", "mlo"})
DIAGNOSES = frozenset({"benign", "malignant", "normal", "abnormal", "healthy", "positive", "negative"})
TOKEN = re.compile(r"[^\W_]+")
HASH_LENGTH, HASH_RUNS = 8, 4  # the least characters, and runs of letters or digits

Words = tuple[str, ...]


def families(names: Collection[str]) -> dict[str, str]:
    """For each name that has relatives, a key that it shares with them."""
    words = _words({fold_case(name) for name in names})
    keys = _by_start(words)
    keys |= _by_numbers({name: own for name, own in words.items() if name not in keys})
    return {name: keys[fold_case(name)] for name in names if fold_case(name) in keys}


def _words(names: set[str]) -> dict[str, Words]:
    """Letters and digits are parted, except in hashes: those have no pattern in common."""
    tokens = {token for name in names for token in TOKEN.findall(name) if len(token) >= HASH_LENGTH}
    intricate = {token for token in tokens if len(RUNS.findall(token)) >= HASH_RUNS}
    are_hashes = len(set(map(template, intricate))) > max(MIN_FAMILIES, len(tokens) / 2)
    return {
        name: tuple(
            word
            for token in TOKEN.findall(name)
            for word in ([token] if are_hashes and token in tokens else RUNS.findall(token))
            if word not in SIDES
        )
        for name in names
    }


def _by_start(words: dict[str, Words]) -> dict[str, str]:
    """The start of a name, up to the first number or word that tells people apart."""
    keys: dict[str, str] = {}
    open_branches = [(0, sorted(words))]
    while open_branches:
        depth, members = open_branches.pop()
        branches = defaultdict(list)
        for name in members:
            branches[words[name][: depth + 1]].append(name)
        for start, own in branches.items():
            if len(own) == 1 or not start:
                continue
            is_number = any(map(str.isdigit, start[-1]))
            is_choice = len(branches) > 1 or len(own) <= len(words) / MIN_FAMILIES
            if len(start) <= depth or len(branches) >= MIN_FAMILIES or (is_number and is_choice):
                keys |= dict.fromkeys(own, " ".join(start))
            else:
                open_branches.append((depth + 1, own))
    return keys


def _by_numbers(words: dict[str, Words]) -> dict[str, str]:
    """The same numbers after other words. Diagnoses and the parts of a split each count from 1."""
    namesakes = defaultdict(list)
    for name, own in words.items():
        if numbers := [word for word in own if word.isdecimal()]:
            counters = [word for word in own if word in DIAGNOSES or word.startswith(tuple(PARTS))]
            namesakes[" ".join(["#", *counters, *numbers])].append(name)
    return {name: key for key, own in namesakes.items() if len(own) > 1 for name in own}
