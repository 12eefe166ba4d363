"""Which slices of a stack are labelled. One without a mask is taken as empty only where that is plain."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ..cases import Case, MaskFile
from ..formats.scan import LOOP
from ..formats.slicing import Frames
from ..layouts.listing import Listing
from .questions import BACKGROUND_SLICES, UNLABELLED, Answers, option, question, some

LONE_SHARE = 0.6  # a mask has gaps if this share of its slices have no drawn neighbour
FEWEST_LONE = 3  # slices of one volume that raise the question; fewer may be small lesions
USUAL = 0.25  # of the volumes; if more have gaps, any number of slices raises it


def with_labelled_slices(cases: list[Case], listing: Listing, answers: Answers) -> list[Case]:
    """Masks of single frames label those alone. Of whole stacks, the user says what empty slices are."""
    if not any(case.facts.stack for case in cases):
        return cases
    first = _first_frame(cases, answers.first_frame)
    whole = [case for case in cases if case.facts.stack and not _frames(case)]
    partial = {case.image for case in _drawn_in_part(whole, answers.empty_slices, may_ask=listing.may_ask)}
    cases = [
        _by_frames(case, first, listing)
        if _frames(case)
        else replace(case, labelled=_drawn(case))
        if case.image in partial
        else case
        for case in cases
    ]
    listing.problems += [
        f"{case.image}: none of its slices has a mask, and empty slices are unlabelled; leave it out"
        for case in cases
        if case.labelled and not case.labelled.indices
    ]
    if counts := [len(case.labelled.indices) for case in cases if case.labelled]:
        listing.notes.append(
            f"{len(counts)} cases are labelled in part, on {sum(counts)} slices or frames. "
            "The others count in no loss and no score."
        )
    return cases


def _frames(case: Case) -> dict[int, MaskFile]:
    """By the number in the file's name."""
    return {mask.frame: mask for mask in case.masks if mask.frame is not None}


def _first_frame(cases: Sequence[Case], answer: int | None) -> int:
    numbers = [(number, case, mask.path) for case in cases for number, mask in _frames(case).items()]
    if answer is not None or not numbers:
        return answer or 0
    from_zero, from_one = (any(n == 0 for n, _, _ in numbers), any(n == c.shape[0] for n, c, _ in numbers))
    if from_zero or from_one:
        return 0 if from_zero else 1
    number, case, path = numbers[0]
    raise question(
        f"{path}: it is the mask of frame {number} of {case.image.name}. Which number has the first frame?",
        {
            option("first_frame", 0): "They count from 0, as in Python, CVAT and 3D Slicer",
            option("first_frame", 1): "They count from 1, as in DICOM, ImageJ and MATLAB",
        },
    )


def _by_frames(case: Case, first: int, listing: Listing) -> Case:
    numbers = range(first, first + case.shape[0])
    listing.problems += [
        f"{mask.path}: its image has the frames {numbers[0]} to {numbers[-1]}"
        for number, mask in _frames(case).items()
        if number not in numbers
    ]
    columns = dict.fromkeys(mask.column for mask in case.masks)
    if len({frozenset(m.frame for m in case.masks if m.column == column) for column in columns}) > 1 or any(
        mask.frame is None for mask in case.masks
    ):
        listing.problems.append(f"{case.image}: its masks cover different frames; give each the same ones")
    masks = tuple(replace(mask, frame=(mask.frame or 0) - first) for mask in case.masks)
    return replace(case, masks=masks, labelled=Frames(0, tuple(sorted(n - first for n in _frames(case)))))


def _drawn_in_part(cases: list[Case], answer: str | None, *, may_ask: bool) -> list[Case]:
    if answer:
        return cases if answer == UNLABELLED else []
    gapped = [case for case in cases if _has_gaps(case)]
    if not may_ask:
        return gapped
    if len(gapped) <= USUAL * len(cases):
        gapped = [c for c in gapped if c.facts.stack == LOOP or len(_drawn(c).indices) >= FEWEST_LONE]
    if not gapped:
        return []
    drawn, (first, *others) = _drawn(gapped[0]), (_mask_of(case) for case in gapped)
    alike = f" (also {some(path.name for path in others)})" if others else ""
    raise question(
        f"{first}{alike}: of {gapped[0].shape[drawn.axis]} slices or frames, only those at "
        f"{some(drawn.indices, 6)} hold a mask. What are the others?",
        {
            option("empty_slices", UNLABELLED): "Nobody has labelled them",
            option("empty_slices", BACKGROUND_SLICES): "They hold none of the structures",
        },
    )


def _mask_of(case: Case) -> Path:
    return case.masks[0].path


def _drawn(case: Case) -> Frames:
    """The slices with a mask, along the axis on which most of them stand alone."""
    along = [
        Frames(axis, tuple(sorted({index for mask in case.masks for index in mask.facts.drawn[axis]})))
        for axis in range(1 if case.facts.stack == LOOP else 3)
    ]
    gapped = max(along, key=_lone_share)
    return gapped if _lone_share(gapped) >= LONE_SHARE else along[0]


def _lone_share(drawn: Frames) -> float:
    indices = set(drawn.indices)
    return sum(indices.isdisjoint((index - 1, index + 1)) for index in indices) / max(len(indices), 1)


def _has_gaps(case: Case) -> bool:
    drawn = _drawn(case)
    if case.facts.stack == LOOP:
        return 0 < len(drawn.indices) < case.shape[0]
    return _lone_share(drawn) >= LONE_SHARE
