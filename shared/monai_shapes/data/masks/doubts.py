"""Values that look like classes, but may be something else. Each doubt has the labels that settle it."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from ..opening.questions import some
from .facts import MaskFacts
from .labels import IGNORE, listed, spelled
from .rules import DEFAULT_STRUCTURE
from .values import COLOUR, MAX_CLASSES, describe

Masks = Mapping[Path, MaskFacts]
Readings = dict[str, dict[str, Any]]  # what each `labels` says, in words

SPECK, STRAY_AREA, STRAY_SHARE = 3, 25, 0.05  # pixels, pixels, and a share of the largest class's area
RARE = 0.25  # of the files
VOID_FROM = 99
NEAR = 8  # grey levels that nobody would choose for two classes


@dataclass(frozen=True)
class Doubt:
    paths: list[Path]  # examples; the text goes on from the first
    text: str
    readings: Readings


def class_name(value: int) -> str:
    return f"label_{describe(value).lstrip('#')}"


def as_classes(values: Collection[int], structure: str = "") -> dict[str, Any]:
    """A structure for each value. Masks that are named after a structure hold no other."""
    if structure or len(values) == 1:
        return {structure or DEFAULT_STRUCTURE: spelled(values)}
    return {class_name(value): spelled([value]) for value in sorted(values)}


def classes_or_one(values: Collection[int], structure: str) -> Readings:
    readings = {"They all mark one structure": {structure or DEFAULT_STRUCTURE: "1-"}}
    if not structure and len(values) <= MAX_CLASSES:
        readings["Each value is a class"] = as_classes(values)
    return readings


def holding(masks: Masks, values: Iterable[int]) -> list[Path]:
    wanted = set(values)
    return [path for path, facts in masks.items() if not wanted.isdisjoint(facts.values)]


def _sizes(masks: Masks) -> dict[int, list[int]]:
    """Each value's area in each file that holds it."""
    sizes = defaultdict(list)
    for facts in masks.values():
        for value, area in zip(facts.values, facts.areas, strict=False):
            sizes[value].append(area)
    return sizes


def _stray(masks: Masks, values: set[int], structure: str) -> Doubt | None:
    """A few pixels of a value that an editor or a resampling left behind."""
    sizes, filling = _sizes(masks), {value for facts in masks.values() for value in facts.filling}
    small = STRAY_SHARE * max((median(sizes[value]) for value in values if sizes[value]), default=0)

    def is_stray(value: int) -> bool:
        largest, is_rare = max(sizes[value], default=small), len(sizes[value]) <= max(2, RARE * len(masks))
        is_slight = largest <= STRAY_AREA or value not in filling
        return largest < small and (largest <= SPECK or (is_rare and is_slight))

    if not (strays := set(filter(is_stray, values))):
        return None
    rest, paths = as_classes(values - strays, structure), holding(masks, strays)
    readings = {"It is a slip, and counts for nothing": rest | {IGNORE: spelled(strays)}}
    readings["It is a class"] = as_classes(values, structure)
    if structure or len(rest) == 1:
        readings["It is part of the structure"] = {next(iter(rest)): spelled(values)}
    if structure:
        del readings["It is a class"]
    text = f"the value {listed(strays)} covers only a few pixels, in {some((p.name for p in paths), 8)}."
    return Doubt(paths[:1], f"{text} Is it a class?", readings)


def _void(masks: Masks, values: set[int], structure: str) -> Doubt | None:
    """A value far above the classes' small numbers."""
    high = {value for value in values if value > MAX_CLASSES}
    low = values - high
    if not low or not high or max(high) >= COLOUR or min(high) < max(VOID_FROM, 4 * max(low)):
        return None
    if len(high) > 1 and min(high) < 250:
        return None
    readings = {"It marks pixels that do not count": as_classes(low, structure) | {IGNORE: spelled(high)}}
    if not structure:
        readings["It is a class"] = as_classes(values)
    readings["All values mark one structure"] = {structure or DEFAULT_STRUCTURE: spelled(values)}
    text = f"it holds {listed(high)}, and the masks' other values are {listed(low)}. What is {listed(high)}?"
    return Doubt(holding(masks, high), text, readings)


def _instances(masks: Masks, values: set[int], structure: str) -> Doubt | None:
    """Numbers that count objects of one kind: each is one piece, and has no place or meaning of its own."""
    objects = np.array([row for facts in masks.values() for row in facts.objects]).reshape(-1, 4)
    if len(values) < 2 or not len(objects) or np.mean(objects[:, 1] == 1) < 0.8:
        return None
    held = [own for facts in masks.values() if (own := [value for value in facts.values if value])]
    order = sorted(values)
    counting = np.mean([own == order[: len(own)] for own in held]) >= 0.9
    counts = len({len(own) for own in held}) if counting else 0  # different numbers of objects in a file
    numbers, centres = objects[:, 0], objects[:, 2:]
    spread = sum(np.var(centres[numbers == v], axis=0).sum() * np.sum(numbers == v) for v in set(numbers))
    wandering = spread > 0.5 * np.var(centres, axis=0).sum() * len(centres) > 0.005 * len(centres)
    unrepeated = 1 < len(held) < len(values) and sum(map(len, held)) < 1.25 * len(values)
    if len(values) == 2:  # An organ and its occasional lesion count up too, but differ in size.
        smaller, larger = sorted(median(_sizes(masks)[value] or [0]) for value in values)
        are_numbered = counts > 1 and wandering and larger < 2 * smaller
    else:
        are_numbered = counts > 2 or unrepeated or (wandering and (counts > 1 or len(values) > 5))
    if not are_numbered:
        return None
    fullest = sorted(masks, key=lambda path: -len(masks[path].values))
    text = f"each of its values {listed(masks[fullest[0]].values[1:])} marks one object."
    return Doubt(fullest, f"{text} Are the numbers classes?", classes_or_one(values, structure))


def _alike(masks: Masks, values: set[int], structure: str) -> Doubt | None:
    """Grey levels so near to each other that they may be meant as one."""
    if len(values) < 2 or min(values) < 128 or max(values) > 255 or max(values) - min(values) > NEAR:
        return None
    rarest = min(values, key=lambda value: len(holding(masks, [value])))
    text = f"it holds {rarest}, and the masks' values {listed(values)} are nearly the same. Are they classes?"
    return Doubt(holding(masks, [rarest]), text, classes_or_one(values, structure))


CLASS_DOUBTS: tuple[Callable[[Masks, set[int], str], Doubt | None], ...] = (_stray, _void, _instances, _alike)
