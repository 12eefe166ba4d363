"""What the numbers in a set of mask files stand for. It is decided once, from all of them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...errors import InputError
from .facts import EDGE_MARGIN, MaskFacts
from .values import COLOUR, MAX_CLASSES, TINT_TOLERANCE, describe

UNNAMED = ""  # the key of masks whose folder or column names no structure
DEFAULT_STRUCTURE = "foreground"
FULL_SCALES = {1, 255, 65535}
MIN_SOFT_LEVELS = 3  # fewer levels along an edge may as well be thin classes
WAY_OUT = (
    "Save the masks with 0 and 255 only, or list each structure's values in a dataset.json "
    'in the data set\'s folder: {"labels": {"lesion": [128, 255]}}'
)

Labels = dict[str, tuple[int, ...]]


@dataclass(frozen=True)
class Threshold:
    """One structure: the pixels above `level`. A file of 0 and 1 needs no threshold."""

    structure: str
    level: int

    @property
    def structures(self) -> list[str]:
        return [self.structure]

    def select(self, values: np.ndarray, facts: MaskFacts) -> np.ndarray:
        return (values > (self.level if facts.values[-1] > 1 or facts.lossy else 0))[None]

    def __str__(self) -> str:
        rule = f"above {self.level}, as the masks are noisy or soft-edged" if self.level else "that is not 0"
        return f"{self.structure} is every mask value {rule}."


@dataclass(frozen=True)
class LabelMap:
    """Each structure has its own values. In a lossy file, the nearest value counts."""

    labels: Labels

    @property
    def structures(self) -> list[str]:
        return [name for name in self.labels if name not in ("background", "ignore")]

    @property
    def known(self) -> list[int]:
        return sorted({0}.union(*self.labels.values()))

    def select(self, values: np.ndarray, facts: MaskFacts) -> np.ndarray:
        if facts.lossy:
            known = np.array(self.known)
            values = known[np.searchsorted((known[1:] + known[:-1]) / 2, values)]
        return np.stack([np.isin(values, self.labels[name]) for name in self.structures])

    def __str__(self) -> str:
        meanings = (f"{name} is {_listed(self.labels[name])}" for name in self.structures)
        return f"The masks are label maps: {'; '.join(meanings)}."


Meaning = Threshold | LabelMap


def decide_meaning(masks: Mapping[Path, MaskFacts], structure: str, labels: Labels | None) -> Meaning:
    """The meaning of one structure's masks, or of UNNAMED ones. Raises InputError, a line for each doubt."""
    if labels:
        return _declared(masks, LabelMap(labels))
    name = structure or DEFAULT_STRUCTURE
    values = {value for facts in masks.values() for value in facts.values} - {0}
    if not values:
        raise InputError(f"{next(iter(masks))}: it is empty, as are all {len(masks)} masks of {name}")
    filling = {value for facts in masks.values() for value in facts.filling}
    lossy = any(facts.lossy for facts in masks.values())
    crisp = not lossy and all(len(set(facts.values) - {0}) <= 1 for facts in masks.values())
    numbered = max(values) <= MAX_CLASSES
    meaning: Meaning
    if crisp and (structure or len(values) == 1 or values <= FULL_SCALES):
        meaning = Threshold(name, 0)
    elif lossy or (not numbered and len(values - filling) >= MIN_SOFT_LEVELS):
        meaning = Threshold(name, _half_level(masks))
    elif _is_noise(values, masks):
        meaning = Threshold(name, max(values) // 2)
    else:
        meaning = _label_map(masks, structure, values, thin=set() if numbered else values - filling)
    _require_dark_background(masks, meaning)
    return meaning


def _declared(masks: Mapping[Path, MaskFacts], meaning: LabelMap) -> LabelMap:
    _stop_at(
        f"{path}: it holds {_listed(unknown)}, but the labels are {_listed(meaning.known)}"
        for path, facts in masks.items()
        if not facts.lossy and (unknown := set(facts.values) - set(meaning.known))
    )
    return meaning


def _is_noise(values: set[int], masks: Mapping[Path, MaskFacts]) -> bool:
    """Whether the values are those of a JPEG of 0 and 255 that was saved again without loss."""
    near_ends = all(value <= 16 or 239 <= value <= 255 for value in values)
    return near_ends and any(len([v for v in facts.values if v >= 239]) > 2 for facts in masks.values())


def _half_level(masks: Mapping[Path, MaskFacts]) -> int:
    brightest = max(masks, key=lambda path: masks[path].values[-1])
    peak = masks[brightest].values[-1]
    if peak <= MAX_CLASSES:
        raise InputError(f"{brightest}: lossy compression has blurred its small values; save masks as PNG")
    if peak >= COLOUR:
        raise InputError(f"{brightest}: its colours may be classes or a soft edge. {WAY_OUT}")
    doubts = []
    for path, facts in masks.items():
        regions = [v for v in facts.filling if EDGE_MARGIN < v / peak < 1 - EDGE_MARGIN]
        faint = (1 - facts.lossy) < facts.values[-1] <= EDGE_MARGIN * peak
        tints = np.subtract(facts.tint, masks[brightest].tint)
        if regions or faint:
            level = regions[len(regions) // 2] if regions else facts.values[-1]
            doubts.append(f"{path}: the grey level {level} may be a class or part of a soft edge. {WAY_OUT}")
        elif facts.values[-1] > 1 and np.abs(tints).max() > TINT_TOLERANCE:
            doubts.append(f"{path}: its colour differs from that of {brightest.name}. {WAY_OUT}")
    _stop_at(doubts)
    return peak // 2


def _label_map(masks: Mapping[Path, MaskFacts], structure: str, values: set[int], thin: set[int]) -> LabelMap:
    _stop_at(
        f"{path}: the value {_listed(found)} fills no region, so it may be a class or an edge. {WAY_OUT}"
        for path, facts in masks.items()
        if (found := thin.intersection(facts.values))
    )
    fullest = max(masks, key=lambda path: len(masks[path].values))
    if structure:
        raise InputError(
            f"{fullest}: a mask of {structure} holds {_listed(masks[fullest].values)}. {WAY_OUT}"
        )
    if len(values) > MAX_CLASSES:
        raise InputError(f"{fullest}: the masks hold {len(values)} values, too many for classes. {WAY_OUT}")
    if not any(0 in facts.values for facts in masks.values()):
        raise InputError(f"{fullest}: no mask holds 0 or black, so the background is unknown. {WAY_OUT}")
    return LabelMap({f"label_{describe(value).lstrip('#')}": (value,) for value in sorted(values)})


def _require_dark_background(masks: Mapping[Path, MaskFacts], meaning: Meaning) -> None:
    framed = [
        path
        for path, facts in masks.items()
        if meaning.select(np.array(facts.corner_values), facts).all(axis=1).any()
    ]
    if len(framed) > len(masks) / 2:
        raise InputError(
            f"{framed[0]}: it and {len(framed) - 1} more masks are set in all four corners, so the object "
            'may be the black part. Say which in a dataset.json: {"labels": {"background": 255, "lesion": 0}}'
        )


def _listed(values: Iterable[int]) -> str:
    names = [describe(value) for value in sorted(values)]
    return ", ".join(names if len(names) <= 8 else [*names[:6], "…", names[-1]])


def _stop_at(doubts: Iterable[str]) -> None:
    if message := "\n".join(doubts):
        raise InputError(message)
