"""What a plan's view leaves of the true masks."""

from dataclasses import dataclass

import cv2
import numpy as np

from ..geometry.pieces import LEAST_PIXELS, STRAY_SHARE
from .cases import Case, LabelledData
from .formats.grids import sample
from .formats.slicing import telling_slices
from .plan import Plan
from .store import digest, in_threads, remembered

DECODER_STRIDE = 4  # where an ordinary decoder ends
STACKS = 24  # are looked at, for each structure


@dataclass(frozen=True)
class RoundTrip:
    """Each Dice is a mean over the cases, for the structure that fares worst."""

    dice: float
    coarse_dice: float  # had the view been four times coarser, as an ordinary decoder's output is
    lost_objects: int


def round_trip(data: LabelledData, plan: Plan) -> RoundTrip:
    def of_case(case: Case) -> list[tuple[float, float, int]]:
        slicing, (height, width) = plan.slicing(*case.dimensions), plan.view_shape(*case.dimensions)
        shape = (width, height) if plan.transposes(slicing.axes) else (height, width)
        measure = _of_stack if case.facts.stack else lambda slices, shape: _of_mask(slices[0], shape)
        return [measure(slicing.of_pixels(mask), shape) for mask in data.read_masks(case)]

    def of_data() -> list[float]:
        cases = data.examples(STACKS) if plan.stack else data.cases
        dice, coarse, lost = np.array(list(in_threads(of_case, cases, "Planning")), float).T
        worst = (
            min((np.nanmean(each) for each in kind if np.isfinite(each).any()), default=1)
            for kind in (dice, coarse)
        )
        return [*map(float, worst), int(lost.sum())]

    views = [(plan.view_shape(*case.dimensions), plan.slicing(*case.dimensions)) for case in data.cases]
    return RoundTrip(*remembered("round-trips", digest(data.fingerprint, views), of_data))


def _of_stack(slices: np.ndarray, shape: tuple[int, int]) -> tuple[float, float, int]:
    """A small section is seldom an object of its own, so only a slice that is lost whole counts as one."""
    found = [_of_mask(np.ascontiguousarray(slices[index]), shape)[:2] for index in telling_slices(slices)]
    dice, coarse = np.mean(found or [(np.nan, np.nan)], axis=0)
    return dice, coarse, sum(not each[0] for each in found)


def _of_mask(mask: np.ndarray, shape: tuple[int, int]) -> tuple[float, float, int]:
    left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    if not width:
        return np.nan, np.nan, 0
    viewed = sample(mask, shape) * np.uint8(255)
    coarse = cv2.resize(
        viewed, [-(-side // DECODER_STRIDE) for side in shape[::-1]], interpolation=cv2.INTER_AREA
    )
    back, coarse_back = (cv2.resize(each, mask.shape[::-1]) > 127 for each in (viewed, coarse))
    box = np.s_[top : top + height, left : left + width]
    _, objects, statistics, _ = cv2.connectedComponentsWithStats(mask[box].view(np.uint8))
    areas = statistics[:, cv2.CC_STAT_AREA]
    is_lost = areas >= min(4 * LEAST_PIXELS, STRAY_SHARE * areas[1:].max())  # Smaller ones are specks.
    is_lost[0] = is_lost[objects[back[box]]] = False
    return _dice(back, mask), _dice(coarse_back, mask), int(is_lost.sum())


def _dice(first: np.ndarray, second: np.ndarray) -> float:
    return float(2 * np.count_nonzero(first & second) / (np.count_nonzero(first) + np.count_nonzero(second)))
