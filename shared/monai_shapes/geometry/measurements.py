"""The size and shape of a mask's objects, which are its connected components."""

import math
from collections.abc import Sequence

import cv2
import numpy as np
import scipy

from .pieces import bounding_box, numbered_pieces

MEASUREMENTS = ("area", "perimeter", "major_axis", "minor_axis", "max_diameter", "circularity", "solidity")
VOLUMES = ("volume_ml", "voxels")
# Waves of an outline that are shorter than this many pixels are the grid's, and not the object's.
SHORTEST_WAVE = 16
LEAST_HARMONICS = 4
# Steps x + iy to a pixel's neighbours, in the order in which OpenCV's border following tries them.
NEIGHBOURS = np.array([1, 1 - 1j, -1j, -1 - 1j, -1, -1 + 1j, 1j, 1 + 1j])
CALIPERS = np.array([wave(np.radians(np.arange(180))) for wave in (np.cos, np.sin)], np.float32)

Measurements = dict[str, float]


def measure_objects(mask: np.ndarray, spacing: Sequence[float] | None = None) -> list[Measurements]:
    """Each object of a boolean mask `(H, W)`, the largest first. `spacing` is of rows, then of columns.

    The area counts pixels. Lengths are those of the outer outline. `x` and `y` give its centre, in pixels.
    """
    pixels = np.ascontiguousarray(mask, dtype=bool).view(np.uint8)
    left, top, width, height = cv2.boundingRect(pixels)
    if not width:
        return []
    box = pixels[top : top + height, left : left + width]
    chains, hierarchy = cv2.findContours(box, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_NONE)
    borders = [chain[:, 0] for chain, links in zip(chains, hierarchy[0], strict=True) if links[3] < 0]
    step = np.array(spacing or (1.0, 1.0))[::-1]
    objects = [
        _measure(smoothed(pixel_edges(border + np.array([left, top])), step), count, step)
        for border, count in zip(borders, _pixel_counts(box, borders), strict=True)
    ]
    return sorted(objects, key=lambda each: (-each["area"], each["y"], each["x"]))


def measure_solids(mask: np.ndarray, spacing: Sequence[float] | None, axis: int) -> list[Measurements]:
    """Each object of a boolean volume, the largest first. `x`, `y` and `z` give its centre, in voxels.

    Its area, lengths and shape are those of its largest cross-section in the slices along `axis`.
    """
    if not (inside := mask[box := bounding_box(mask)]).size:
        return []
    numbers, within = numbered_pieces(inside)[0], spacing and np.delete(spacing, axis).tolist()
    objects = []
    for number, own in enumerate(scipy.ndimage.find_objects(numbers), 1):
        solid, centre = numbers[own] == number, []
        for along, (outer, inner) in enumerate(zip(box, own, strict=True)):
            counts = np.count_nonzero(solid, axis=tuple({0, 1, 2} - {along}))
            centre.append(outer.start + inner.start + np.average(np.arange(len(counts)), weights=counts))
        voxels, section = int(counts.sum()), largest_section(solid, axis)
        volume = voxels * math.prod(spacing) / 1000 if spacing else math.nan
        measured = whole_mask(measure_objects(section, within)) | {"volume_ml": volume, "voxels": voxels}
        objects.append(measured | dict(zip("zyx", map(float, centre), strict=True)))
    return sorted(objects, key=lambda each: (-each["voxels"], each["z"], each["y"], each["x"]))


def largest_section(volume: np.ndarray, axis: int) -> np.ndarray:
    slices = np.moveaxis(volume, axis, 0)
    return np.ascontiguousarray(max(slices, key=np.count_nonzero))


def whole_volume(objects: Sequence[Measurements], *, in_mm: bool) -> Measurements:
    """The volume of all the objects together, and the largest one's cross-section."""
    totals = {name: sum(each[name] for each in objects) for name in VOLUMES}
    return whole_mask(objects[:1]) | totals | ({} if in_mm else {"volume_ml": math.nan})


def whole_mask(objects: Sequence[Measurements]) -> Measurements:
    """The area of all the objects together, and the largest one's lengths and shape."""
    largest = {name: objects[0][name] if objects else math.nan for name in MEASUREMENTS}
    return largest | {"area": math.fsum(each["area"] for each in objects)}


def pixel_edges(border: np.ndarray) -> np.ndarray:
    """From the pixels `(n, 2)` along an object's border to the middles x + iy of their outer edges."""
    centres = border @ np.array([1, 1j])
    if len(centres) == 1:
        return centres + NEIGHBOURS[::2] / 2
    onward = np.rint(np.angle(np.roll(centres, -1) - centres) * (-4 / np.pi)).astype(int)[:, None]
    back, turns = np.roll(onward, 1) + 4, np.arange(1, 8)
    # The neighbours that were tried and passed over are background. Those at even turns share an edge.
    is_edge = (turns <= (onward - back - 1) % 8) & ((back + turns) % 2 == 0)
    return (centres[:, None] + NEIGHBOURS[(back + turns) % 8] / 2)[is_edge]


def smoothed(outline: np.ndarray, step: np.ndarray) -> np.ndarray:
    """A complex outline without the grid's steps, as `(n, 2)`. `step` is a pixel's width and height.

    The filter is flat for long waves, so it shrinks nothing. No point moves by more than half a pixel's
    longer side, so corners stay.
    """
    aspect = step / step.max()
    closed = np.append(outline, outline[0])
    closed = closed.real * aspect[0] + 1j * closed.imag * aspect[1]
    reached = np.append(0, np.abs(np.diff(closed)).cumsum())
    count = cv2.getOptimalDFTSize(2 * len(outline))
    even = np.interp(np.arange(count) * (reached[-1] / count), reached, closed)
    harmonics = np.fft.fftfreq(count, 1 / count) / max(reached[-1] / SHORTEST_WAVE, LEAST_HARMONICS)
    shift = np.fft.ifft(np.fft.fft(even) * np.exp(-np.square(harmonics**2))) - even
    return (even.view(float) + shift.view(float).clip(-0.5, 0.5)).reshape(-1, 2) / aspect


def _pixel_counts(pixels: np.ndarray, borders: list[np.ndarray]) -> list[int]:
    if len(borders) == 1:
        return [cv2.countNonZero(pixels)]
    _, labels, statistics, _ = cv2.connectedComponentsWithStats(pixels, connectivity=8)
    return [int(statistics[labels[border[0, 1], border[0, 0]], cv2.CC_STAT_AREA]) for border in borders]


def _measure(outline: np.ndarray, pixel_count: int, step: np.ndarray) -> Measurements:
    origin, scale = outline[0], float(step.max())
    points = ((outline - origin) * step / scale).astype(np.float32)  # OpenCV's tolerances are absolute.
    moments, hull = cv2.moments(points), cv2.convexHull(points)[:, 0]
    area, perimeter = pixel_count * float(step.prod()), scale * cv2.arcLength(points, closed=True)
    scatter = np.array([[moments["mu20"], moments["mu11"]], [moments["mu11"], moments["mu02"]]])
    minor, major = 4 * scale * np.sqrt(np.linalg.eigvalsh(scatter / moments["m00"]).clip(0))
    x, y = origin + np.array([moments["m10"], moments["m01"]]) / moments["m00"] * scale / step
    return {
        "area": area,
        "perimeter": perimeter,
        "major_axis": float(major),
        "minor_axis": float(minor),
        "max_diameter": scale * float(np.ptp(hull @ CALIPERS, axis=0).max()),
        "circularity": min(1.0, 4 * math.pi * area / perimeter**2),
        "solidity": min(1.0, area / (scale**2 * cv2.contourArea(hull))),
        "x": float(x),
        "y": float(y),
    }
