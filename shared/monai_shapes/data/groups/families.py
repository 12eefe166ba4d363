"""Families of names, such as `12_HC` and `12_2HC`, `01L` and `01R`, or `AP_7` and `LAT_7`."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection

from ..layouts.names import PARTS, RUNS, fold_case, template

MIN_FAMILIES = 5  # fewer different words are classes or sources, not people
SIDES = frozenset({"left", "right", "l", "r", "od", "os", "pre", "post", "ed", "es", "cc", "mlo"})
DIAGNOSES = frozenset({"benign", "malignant", "normal", "abnormal", "healthy", "positive", "negative"})
SPLIT_WORDS = tuple(PARTS)
TOKEN = re.compile(r"[^\W_]+")
HASH_LENGTH, HASH_RUNS = 8, 4  # the least characters, and runs of letters or digits

Words = tuple[str, ...]


def families(names: Collection[str]) -> dict[str, str]:
    """For each name that has relatives, a key that it shares with them."""
    words = _words({fold_case(name) for name in names})
    keys = {name: _key(start) for name, start in (words | _shared_starts(words)).items() if start}
    sizes = Counter(keys.values())
    return {name: key for name in names if (key := keys.get(fold_case(name))) and sizes[key] > 1}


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


def _shared_starts(words: dict[str, Words]) -> dict[str, Words]:
    """The start of a name, up to the first number or word that tells people apart."""
    starts: dict[str, Words] = {}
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
                starts |= dict.fromkeys(own, start)
            else:
                open_branches.append((depth + 1, own))
    return starts


def _key(start: Words) -> str:
    """Equal numbers make a family whatever the words, but diagnoses and a split's parts each count from 1."""
    if not any(map(str.isdecimal, start)):
        return " ".join(start)
    return " ".join(
        word for word in start if not word.isalpha() or word in DIAGNOSES or word.startswith(SPLIT_WORDS)
    )
