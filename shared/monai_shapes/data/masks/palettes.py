"""Whether a palette's colours or its indices are the mask values."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from .facts import MaskFacts
from .labels import Declared, resolve
from .values import COLOUR, MAX_CLASSES

VOID_INDEX = 255  # as in Pascal VOC


def read_by_index(masks: Mapping[Path, MaskFacts], labels: Declared | None) -> list[Path]:
    """The files whose indices count. Colours count otherwise, as many programs renumber a palette."""
    palettes = {path: {index: value for index, value in f.palette} for path, f in masks.items() if f.palette}  # noqa: C416
    coloured = any(masks[path].coloured for path in palettes)
    if labels:
        found = {value for palette in palettes.values() for pair in palette.items() for value in pair}
        known = {0}.union(*resolve(labels, found).values())
        if any(value >= COLOUR for values in resolve(labels, ()).values() for value in values):
            return []
        return [
            path
            for path, palette in palettes.items()
            if masks[path].coloured
            or (known >= palette.keys() and (coloured or not known >= set(palette.values())))
        ]
    pairs = {pair for palette in palettes.values() for pair in palette.items()}
    shown = dict(pairs)
    if not coloured or len(palettes) < len(masks) or len(shown) < len(pairs):
        return []
    corners = Counter(value for facts in masks.values() for value in facts.corner_values)
    black_is_background = 0 in shown.values() and corners.most_common(1)[0][0] == 0
    has_void = VOID_INDEX in shown and max(shown.keys() - {VOID_INDEX}, default=0) in range(
        1, MAX_CLASSES + 1
    )
    return list(palettes) if 0 in shown and (has_void or not black_is_background) else []
