"""What the numbers in a set of mask files stand for. It is decided once, from all of them, or asked."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ...errors import InputError
from ..opening.questions import option, question, some
from .doubts import CLASS_DOUBTS, Doubt, Masks, as_classes, class_name, classes_or_one, holding
from .facts import EDGE_MARGIN
from .labels import BACKGROUND, IGNORE, Declared, listed, resolve, spelled
from .rules import DEFAULT_STRUCTURE, LabelMap, Meaning, Threshold
from .values import COLOUR, MAX_CLASSES, TINT_TOLERANCE

FULL_SCALES = {1, 255, 65535}
MIN_SOFT_LEVELS = 3  # fewer levels along an edge may as well be thin classes


def decide_meaning(
    masks: Masks, structure: str, labels: Declared | None, settled: Mapping[str, Any] | None = None
) -> Meaning:
    """The meaning of one structure's masks, or of UNNAMED ones. Raises problems or a question.

    `settled` holds the labels that were given for other structures, which an answer must repeat.
    """
    values = {value for facts in masks.values() for value in facts.values}
    if labels:
        return _declared(masks, LabelMap(resolve(labels, values)))
    if values == {0} and structure != IGNORE:
        name = structure or DEFAULT_STRUCTURE
        raise InputError(f"{next(iter(masks))}: it is empty, as are all {len(masks)} masks of {name}")
    found = _from_evidence(masks, structure, values - {0})
    if isinstance(found, Meaning):
        found = _framed(masks, structure, found) or found
    if isinstance(found, Meaning):
        return found
    first, *others = found.paths
    alike = f" (also {some(path.name for path in others)})" if others else ""
    answers = {option("labels", {**(settled or {}), **own}): text for text, own in found.readings.items()}
    raise question(f"{first}{alike}: {found.text}", answers)


def _declared(masks: Masks, meaning: LabelMap) -> LabelMap:
    known = set(meaning.known)
    ignored = set(meaning.labels.get(IGNORE, ()))
    if twice := [name for name in meaning.structures if ignored.intersection(meaning.labels[name])]:
        raise InputError(f"labels gives a value to both {twice[0]} and {IGNORE}")
    _stop_at(
        f"{path}: it holds {listed(unknown)}, but the labels are {listed(known)}"
        for path, facts in masks.items()
        if not facts.lossy and (unknown := set(facts.values) - known)
    )
    return meaning


def _from_evidence(masks: Masks, structure: str, values: set[int]) -> Meaning | Doubt:
    name = structure or DEFAULT_STRUCTURE
    filling = {value for facts in masks.values() for value in facts.filling}
    lossy = any(facts.lossy for facts in masks.values())
    crisp = not lossy and all(len(set(facts.values) - {0}) <= 1 for facts in masks.values())
    if crisp and (structure or len(values) == 1 or values <= FULL_SCALES):
        return Threshold(name, 0)
    if lossy:
        return _half_level(masks, structure)
    thin = values - filling if max(values) > MAX_CLASSES else set()
    if len(values) > MAX_CLASSES and len(thin) < len(values) / 2:
        fullest = sorted(masks, key=lambda path: -len(masks[path].values))
        readings = classes_or_one(values, structure)
        if max(values) == 255:
            readings["They are probabilities"] = _above(127, name)
        return Doubt(fullest, f"the masks hold {len(values)} values, too many for classes.", readings)
    if len(thin) >= MIN_SOFT_LEVELS and not _are_lines(masks, values, thin):
        return _half_level(masks, structure)
    if _is_noise(values, masks):
        return Threshold(name, max(values) // 2)
    return _label_map(masks, structure, values, thin)


def _are_lines(masks: Masks, values: set[int], thin: set[int]) -> bool:
    """Whether the thin values are classes of lines. The levels of a soft edge lie beside brighter ones."""
    if len(values) > MAX_CLASSES or all(value <= 16 or value >= 239 for value in values if value < 256):
        return max(values) >= COLOUR
    detached = Counter(value for facts in masks.values() for value in facts.detached)
    return thin == values or any(count > len(holding(masks, [v])) / 2 for v, count in detached.items())


def _is_noise(values: set[int], masks: Masks) -> bool:
    """Whether the values are those of a JPEG of 0 and 255 that was saved again without loss."""
    near_ends = all(value <= 16 or 239 <= value <= 255 for value in values)
    return near_ends and any(len([v for v in facts.values if v >= 239]) > 2 for facts in masks.values())


def _above(level: int, name: str) -> dict[str, Any]:
    return {BACKGROUND: f"0-{level}", name: f"{level + 1}-"}


def _half_level(masks: Masks, structure: str) -> Meaning | Doubt:
    brightest = max(masks, key=lambda path: masks[path].values[-1])
    peak, name = masks[brightest].values[-1], structure or DEFAULT_STRUCTURE
    if peak <= MAX_CLASSES:
        raise InputError(f"{brightest}: lossy compression has blurred its small values; save masks as PNG")
    if peak >= COLOUR:
        raise InputError(f"{brightest}: its colours may be classes or a soft edge; save it without smoothing")
    greys = {}
    for path, facts in masks.items():
        regions = [v for v in facts.filling if EDGE_MARGIN < v / peak < 1 - EDGE_MARGIN]
        if regions or (1 - facts.lossy) < facts.values[-1] <= EDGE_MARGIN * peak:
            greys[path] = regions[len(regions) // 2] if regions else facts.values[-1]
    if greys:
        grey = next(iter(greys.values()))
        low, high = min(greys.values()) // 2, (max(greys.values()) + peak) // 2
        readings = {
            "It is part of the structure": _above(low, name),
            "The structure is what is brighter than half": _above(peak // 2, name),
            "It is background": _above(high, name),
        }
        if not structure:
            classes = {class_name(grey): f"{low + 1}-{high}", class_name(peak): f"{high + 1}-"}
            readings["It is a class"] = {BACKGROUND: f"0-{low}"} | classes
        return Doubt(list(greys), f"the grey level {grey} may be a class or part of a soft edge.", readings)
    _stop_at(
        f"{path}: its colour differs from that of {brightest.name}; save classes as PNG without smoothing"
        for path, facts in masks.items()
        if facts.values[-1] > 1
        and np.abs(np.subtract(facts.tint, masks[brightest].tint)).max() > TINT_TOLERANCE
    )
    return Threshold(name, peak // 2)


def _label_map(masks: Masks, structure: str, values: set[int], thin: set[int]) -> Meaning | Doubt:
    fullest = sorted(masks, key=lambda path: -len(masks[path].values))
    if not any(0 in facts.values for facts in masks.values()):
        text = "no mask holds 0 or black, so the background is unknown."
        return Doubt(fullest, text, _other_background(masks, structure))
    for find in CLASS_DOUBTS:
        if doubt := find(masks, values, structure):
            return doubt
    readings = classes_or_one(values, structure)
    if thin:
        if rest := values - thin:
            readings["It does not count"] = as_classes(rest, structure) | {IGNORE: spelled(thin)}
            readings["It is background"] = as_classes(rest, structure) | {BACKGROUND: spelled({0} | thin)}
        text = f"the value {listed(thin)} fills no region, so it may be a class or an edge."
        return Doubt(holding(masks, thin), text, readings)
    if structure:
        top = max(values)
        others = {BACKGROUND: spelled({0} | values - {top})}
        readings[f"Only {listed([top])} marks it"] = as_classes([top], structure) | others
        return Doubt(fullest, f"a mask of {structure} holds {listed(masks[fullest[0]].values)}.", readings)
    return LabelMap({class_name(value): (value,) for value in sorted(values)})


def _other_background(masks: Masks, structure: str) -> dict[str, dict[str, Any]]:
    """The reading that the commonest value in the corners is the background."""
    ground = Counter(value for facts in masks.values() for value in facts.corner_values).most_common(1)[0][0]
    rest = {value for facts in masks.values() for value in facts.values} - {ground} or {0}
    return {
        f"{listed([ground])} is the background": {BACKGROUND: spelled([ground])} | as_classes(rest, structure)
    }


def _framed(masks: Masks, structure: str, meaning: Meaning) -> Doubt | None:
    framed = [
        path
        for path, facts in masks.items()
        if any(
            meaning.region(name, np.array(facts.corner_values), facts).all() for name in meaning.structures
        )
    ]
    if len(framed) <= len(masks) / 2:
        return None
    if isinstance(meaning, Threshold) and (level := meaning.level):
        name = meaning.structure
        readings = {"The object is black": {name: f"0-{level}", BACKGROUND: f"{level + 1}-"}}
        readings["Black is the background"] = _above(level, name)
    else:
        values = {value for facts in masks.values() for value in facts.values} - {0}
        readings = _other_background(masks, structure) | {
            "Black is the background": as_classes(values, structure)
        }
    return Doubt(framed, "it is set in all four corners, so the object may be the black part.", readings)


def _stop_at(problems: Iterable[str]) -> None:
    if message := "\n".join(problems):
        raise InputError(message)
