"""The plan's choices for volumes and loops: the plane, the neighbours, and the slices in an epoch."""

from collections import Counter
from dataclasses import replace
from math import prod

import numpy as np

from .cases import Case, LabelledData
from .formats.scan import LOOP, VOLUME
from .formats.slicing import PLANES, THICK, USUAL_AXES, Slicing, plane_across
from .plan import Plan

NEIGHBOURS = {1.5: 2, 4: 1}  # on each side, for slices up to so many pixels apart
MOST_SLICES_PER_CASE = 8


def for_stacks(
    data: LabelledData, plan: Plan, *, plane: str | None, neighbours: int | None
) -> tuple[Plan, dict[str, str]]:
    """The plan with those choices, and their reasons by topic. 2D data needs no reasons."""
    if not (cases := [case for case in data.cases if case.facts.stack]):
        return replace(plan, plane=plane or _plane_of_images(data.cases)), {}
    volumes = [case for case in cases if case.facts.stack == VOLUME]
    plane, about_plane = (plane, f"{plane}, as asked") if plane else _plane(volumes)
    slicings = [Slicing.of(*case.dimensions, plane) for case in cases]
    about_neighbours = f"{neighbours} on each side, as asked"
    if neighbours is None:
        neighbours, about_neighbours = _neighbours(slicings, data.channels)
    labelled = [
        len(c.labelled.indices) if c.labelled else s.count for c, s in zip(cases, slicings, strict=True)
    ]
    count = min(round(np.median(labelled)), MOST_SLICES_PER_CASE)
    plan = replace(
        plan,
        stack=VOLUME if volumes else LOOP,
        plane=plane,
        neighbours=neighbours,
        channels=data.channels * (2 * neighbours + 1),
        contrasts=data.channels == 3 and any(case.facts.kind != "8-bit" for case in volumes),
        tiles_per_case=count,
    )
    return plan, {
        "Slices": about_plane,
        "Neighbours": about_neighbours,
        "Sampling": f"{count} labelled slices of each case in an epoch, half of them placed on a structure",
    }


def _plane_of_images(cases: list[Case]) -> str:
    """A network that has learned from single slices should later get a volume's in the same plane."""
    for axes, _ in Counter(case.facts.axes for case in cases if case.facts.axes).most_common(1):
        return next(plane for plane in PLANES if plane not in map(plane_across, axes))
    return PLANES[0]


def _plane(volumes: list[Case]) -> tuple[str, str]:
    if not volumes:
        return PLANES[0], "the frames of the loops"
    thin = [case for case in volumes if (Slicing.of(*case.dimensions, PLANES[0]).thickness or 1) < THICK]
    drawn = Counter(plane_across((c.facts.axes or USUAL_AXES)[c.labelled.axis]) for c in thin if c.labelled)
    if drawn:
        return (plane := drawn.most_common(1)[0][0]), f"{plane}, in which the masks are drawn"
    if 2 * len(thin) < len(volumes):
        planes = Counter(
            plane_across((c.facts.axes or USUAL_AXES)[Slicing.of(*c.dimensions, PLANES[0]).axis or 0])
            for c in volumes
        )
        return planes.most_common(1)[0][0], "as acquired: each volume's sharpest plane"
    if not any(case.spacing or case.facts.axes for case in thin):
        return PLANES[0], "as stored: the files state no spacing"
    plane = max(PLANES, key=lambda own: np.median([prod(Slicing.of(*c.dimensions, own).shape) for c in thin]))
    return plane, f"{plane}: all planes are as sharp, and this one shows the most"


def _neighbours(slicings: list[Slicing], channels: int) -> tuple[int, str]:
    if not (known := [slicing.thickness for slicing in slicings if slicing.thickness]):
        return 0, "none: how far apart the slices lie is unknown"
    thickness = float(np.median(known))
    count = next((count for most, count in NEIGHBOURS.items() if thickness <= most), 0)
    count = min(count, 1) if channels > 1 else count
    return count, f"{f'{count} on each side' if count else 'none'}: slices lie {thickness:.2g} pixel(s) apart"
