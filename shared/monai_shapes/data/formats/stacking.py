"""Joining DICOM slices into a volume by their positions, or into a loop if they share one."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .scan import LOOP, VOLUME, Scan

SAME_PLACE = 0.01  # mm
SLACK = 0.2  # of a step: positions are often rounded


def stacked(slices: Sequence[Scan]) -> Scan:
    """A volume's slices ascend along their normal, as ITK sorts them, unless one file has them descend."""
    first = slices[0]
    assert first.geometry
    affines = np.array([scan.geometry.affine for scan in slices if scan.geometry])
    if len({scan.pixels.shape for scan in slices}) > 1 or np.ptp(affines[:, :3, :2], axis=0).max() > 1e-3:
        raise ValueError("its slices differ in size, spacing or orientation")
    normal = first.geometry.affine[:3, 2] / np.linalg.norm(first.geometry.affine[:3, 2])
    heights, size = affines[:, :3, 3] @ normal, (*first.geometry.shape[:2], len(slices))
    if np.ptp(heights) < SAME_PLACE:
        return replace(_joined(slices), stack=LOOP, geometry=replace(first.geometry, shape=size))
    order = np.argsort(heights, kind="stable")
    if first.frames[0][0] == slices[-1].frames[0][0] and (np.diff(heights) < 0).all():
        order = order[::-1]
    slices, positions, affine = [slices[index] for index in order], affines[order, :3, 3], affines[order[0]]
    affine[:3, 2] = (positions[-1] - positions[0]) / (len(slices) - 1)  # A tilted gantry makes this a shear.
    _require_even(slices, positions, np.abs(np.diff(heights[order])))
    geometry = replace(first.geometry, shape=size, affine=affine)
    spacing = first.spacing and (geometry.spacing[0], *first.spacing)
    return replace(_joined(slices), stack=VOLUME, geometry=geometry, spacing=spacing)


def _joined(slices: Sequence[Scan]) -> Scan:
    padding = None
    if any(scan.padding is not None for scan in slices):
        nothing = np.zeros(slices[0].shape, bool)
        padding = np.stack([nothing if scan.padding is None else scan.padding for scan in slices])
    pixels, frames = np.stack([scan.pixels for scan in slices]), tuple(scan.frames[0] for scan in slices)
    return replace(slices[0], pixels=pixels, padding=padding, frames=frames)


def _require_even(slices: Sequence[Scan], positions: np.ndarray, gaps: np.ndarray) -> None:
    """No grid holds uneven slices, and so no mask on one would lie on them."""

    def pair(index: int) -> str:
        (one, frame), (other, next_frame) = (scan.frames[0] for scan in slices[index : index + 2])
        return f"frames {frame + 1} and {next_frame + 1}" if one == other else f"{one.name} and {other.name}"

    if gaps.min() < SAME_PLACE:
        raise ValueError(
            f"{pair(int(gaps.argmin()))} lie at one position, so it holds copies or several volumes; keep one"
        )
    usual, even = np.sort(gaps)[(len(gaps) - 1) // 2], np.linspace(positions[0], positions[-1], len(slices))
    if np.linalg.norm(positions - even, axis=1).max() <= SLACK * usual:
        return
    steps, oddest = gaps / usual, np.abs(gaps - usual).argmax()
    where = f"{pair(oddest)} are {gaps[oddest]:.3g} mm apart, and most slices {usual:.3g} mm"
    if (
        np.abs(steps - steps.round()).max() <= SLACK
        and (missing := round(steps.round().sum()) - len(gaps)) > 0
    ):
        raise ValueError(f"{missing} slice(s) are missing: {where}. Export the series again")
    raise ValueError(f"its slices are unevenly spaced: {where}. Resample it to an even spacing")
