"""What is remembered of each mask file."""

from dataclasses import dataclass
from pathlib import Path

from ...errors import InputError
from ..inspection import Arrays, FileFacts, Inspector, file_facts
from .values import MAX_CLASSES, distinct, filling_values, is_photograph, read_values

MAX_VALUES = 4096
EDGE_MARGIN = 0.2  # a value this near to 0 or to the peak, as a share of the peak, may be noise


@dataclass(frozen=True, slots=True)
class MaskFacts(FileFacts):
    values: list[int]
    filling: list[int]  # the values that fill a region
    corner_values: list[int]
    tint: list[float]
    lossy: bool


def mask_inspector(*, indexed: bool) -> Inspector[MaskFacts]:
    """Its one array is "values", at the mask's own size."""
    return Inspector("labels" if indexed else "masks", MaskFacts, lambda path: _inspect_mask(path, indexed))


def _inspect_mask(path: Path, indexed: bool) -> tuple[MaskFacts, Arrays]:
    values, tint, scan = read_values(path, indexed=indexed)
    found = distinct(values)
    if len(found) > MAX_CLASSES + 1 and (len(found) > MAX_VALUES or is_photograph(values)):
        raise InputError(f"{path}: it holds {len(found)} different values, so it is not a mask")
    peak = found[-1]
    if len(found) <= 2 or (scan.lossy and not any(abs(v / peak - 0.5) < 0.5 - EDGE_MARGIN for v in found)):
        filling = [peak]
    else:
        filling = filling_values(values, tolerance=peak // 32 if scan.lossy else 0)
    facts = MaskFacts(
        **file_facts(values, scan),
        values=found,
        filling=filling,
        corner_values=values[[0, 0, -1, -1], [0, -1, 0, -1]].tolist(),
        tint=list(tint),
        lossy=scan.lossy,
    )
    return facts, {"values": values}
