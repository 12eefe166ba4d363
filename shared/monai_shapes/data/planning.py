"""Drawing the plan from sizes, spacings, modality and masks, never from a score."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import cv2
import numpy as np

from .cases import Case, LabelledData
from .formats.slicing import AXIAL, Slicing, tall, telling_slices
from .plan import Plan
from .round_trip import RoundTrip, round_trip
from .stack_planning import for_stacks
from .store import digest, in_threads, remembered

COMPACT_GRID = 160
GOOD_ROUND_TRIP = 0.97
THIN_BELOW = 0.95  # of the round trip through an ordinary decoder
LARGER_GRIDS = (256, 320, 384, 512)
TILE, TILE_SCALES, MOST_TILES_PER_CASE = 128, (1 / 16, 1 / 8, 1 / 4, 1 / 2, 3 / 4, 1), 12
LONG = 2  # images longer than this, for their width, keep their proportions
CT_WINDOWS = {  # narrowest first
    "soft tissue": (-160.0, 240.0),
    "lung": (-1000.0, 400.0),
    "bone": (-450.0, 1050.0),
    "everything": (-1000.0, 2000.0),
}
MOST_ENLARGED = 2  # times, for the slices of a stack
CT_SAMPLE = 64  # cases


def draw_plan(
    data: LabelledData,
    *,
    grid: int = COMPACT_GRID,
    image_size: int | None = None,
    window: Sequence[float] | None = None,
    adapt: bool = True,
    plane: str | None = None,
    neighbours: int | None = None,
) -> Plan:
    """`grid` is the preset's own, which the plan only ever raises. The other options beat the plan.

    Without `adapt`, as in the papers, it is the whole image on that grid with an ordinary decoder.
    """
    window, about_intensity = _intensity(data, window)
    plan = Plan(
        grid=(image_size or grid,) * 2,
        channels=data.channels,
        channel_files=data.channel_files,
        window=window,
        kinds=sorted({case.facts.kind for case in data.cases}) if window else (),
        dicom_rules=True,
        exclusive=data.exclusive and len(data.structures) > 1,
    )
    plan, about_stacks = for_stacks(
        data, plan, plane=plane, neighbours=neighbours if adapt else neighbours or 0
    )
    slicings = [plan.slicing(*case.dimensions) for case in data.cases]
    plan = replace(plan, axes=_usual_axes(slicings))
    if image_size or not adapt:
        trip, about_detail = (
            round_trip(data, plan),
            f"{_view(plan)}, as {'asked' if image_size else 'published'}",
        )
    else:
        plan, trip, about_detail = _detail(data, plan)
    fine = adapt and not image_size and trip.coarse_dice < THIN_BELOW
    reasons = about_stacks | {
        "Detail": f"{about_detail}. The masks' round trip is {trip.dice:.3f}{_losses(trip)}",
        "Decoder": fine
        and f"to full resolution: a quarter of that would leave a Dice of {trip.coarse_dice:.2f}",
        "Output": len(data.structures) > 1
        and ("one class a pixel: the masks are label maps" if plan.exclusive else "structures may overlap"),
        "Channels": f"{data.channels}" + (", a file each" if data.channel_files > 1 else ""),
        "Intensity": about_intensity,
        "Orientation": len({slicing.axes for slicing in slicings} - {None}) > len(plan.axes)
        and "the files differ, and are flipped or rotated as most of them are stored",
    }
    lines = [f"{topic}: {reason}." for topic, reason in reasons.items() if reason]
    return replace(plan, fine=fine, round_trip=round(trip.dice, 4), reasons=lines)


def describe_plan(data: LabelledData, *, window: Sequence[float] | None = None) -> str:
    return "\n  ".join(["The plan, for the compact network:", *draw_plan(data, window=window).reasons])


def _detail(data: LabelledData, square: Plan) -> tuple[Plan, RoundTrip, str]:
    """The cheapest view that keeps the masks, or else the finest."""
    why = ""
    for plan in _views(data, square):
        trip = round_trip(data, plan)
        if trip.dice >= GOOD_ROUND_TRIP and not trip.lost_objects:
            break
        why = why or f": {_view(plan)} would leave a Dice of {trip.dice:.2f}{_losses(trip)}"
    return plan, trip, _view(plan) + why


def _losses(trip: RoundTrip) -> str:
    return f", with {trip.lost_objects} object(s) lost" if trip.lost_objects else ""


def _views(data: LabelledData, square: Plan) -> Iterator[Plan]:
    """From the preset's own grid to the images' own pixels, in order of their cost."""
    spacings = [min(own) for case in data.cases if (own := square.slicing(*case.dimensions).spacing)]
    pixel_mm = float(np.median(spacings)) if spacings else None
    native = replace(square, grid=(TILE, TILE), scale=1.0, pixel_mm=pixel_mm)
    shapes = np.array([native.view_shape(*case.dimensions) for case in data.cases])
    side, aspect = math.sqrt(np.median(shapes.prod(1))), float(np.median(shapes[:, 1] / shapes[:, 0]))
    stretch = math.sqrt(aspect) if max(aspect, 1 / aspect) > LONG else 1
    sizes = [square.image_size, *(size for size in LARGER_GRIDS if square.image_size < size < 1.25 * side)]
    if square.stack:  # Its many slices make every pixel dear.
        sizes[0] = min(sizes[0], round(MOST_ENLARGED * side))
    for size in sizes:
        yield replace(
            square, grid=[max(64, 32 * round(size * factor / 32)) for factor in (1 / stretch, stretch)]
        )
    for scale in (scale for scale in TILE_SCALES if scale == 1 or scale * side > sizes[-1]):
        tiles = min(math.ceil((scale * side / TILE) ** 2), MOST_TILES_PER_CASE)
        tiles = max(tiles, square.tiles_per_case)
        yield replace(
            native, scale=float(scale), pixel_mm=pixel_mm and pixel_mm / scale, tiles_per_case=tiles
        )


def _view(plan: Plan) -> str:
    size = f"{plan.grid[1]} × {plan.grid[0]}"
    if plan.scale is None:
        return f"the whole image at {size}"
    return f"tiles of {size} at " + (
        f"{plan.pixel_mm:.3g} mm a pixel" if plan.pixel_mm else f"scale {plan.scale:g}"
    )


def _usual_axes(slicings: list[Slicing]) -> list[str]:
    """For each anatomical plane, how most files are stored. Data that agrees with itself stays as it is."""
    usual: dict[frozenset[int], str] = {}
    for axes, _ in Counter(slicing.axes for slicing in slicings if slicing.axes).most_common():
        usual.setdefault(frozenset("RLAPSI".index(letter) // 2 for letter in axes), axes)
    return list(usual.values())


def _intensity(data: LabelledData, window: Sequence[float] | None) -> tuple[Sequence[float] | None, str]:
    if window:
        return window, f"from {window[0]:g} to {window[1]:g}, as asked"
    if not data.is_ct:
        return None, f"each {data.cases[0].facts.stack or 'image'} by its own range"
    ranges = remembered("tissue", digest(data.fingerprint), lambda: _labelled_tissue(data))
    low, high = min(each[0] for each in ranges), max(each[1] for each in ranges)
    # Air is as dark as CT gets, and so is anything below it.
    fitting = (name for name, (start, end) in CT_WINDOWS.items() if start <= max(low, -1000) and high <= end)
    window = CT_WINDOWS[name := next(fitting, "everything")]
    return window, (
        f"CT, in the {name} window of {window[0]:g} to {window[1]:g} HU: "
        f"the labelled tissue and its surroundings lie from {low:.0f} to {high:.0f}"
    )


def _labelled_tissue(data: LabelledData) -> list[list[float]]:
    """For each structure that occurs, the typical range of its pixels and of what usually lies around it."""

    def of_case(case: Case) -> list[list[float]]:
        slicing, ranges = Slicing.of(*case.dimensions, AXIAL), []
        slices = slicing.of_pixels(data.read_scan(case).pixels)
        for whole in map(slicing.of_pixels, data.read_masks(case)):
            chosen = telling_slices(whole) or [0]
            pixels, mask = np.atleast_3d(tall(slices[chosen]))[..., 0], tall(whole[chosen])
            around = cv2.dilate(mask.view(np.uint8), np.ones((11, 11), np.uint8)).view(bool) & ~mask
            values = (
                [*np.percentile(pixels[mask], [10, 90]), np.median(pixels[around])]
                if around.any()
                else [np.nan]
            )
            ranges.append([min(values), max(values)])
        return ranges

    ranges = np.array(list(in_threads(of_case, data.examples(CT_SAMPLE), "Planning")))
    found = [
        each for each in ranges.reshape(-1, len(data.structures), 2).swapaxes(0, 1) if np.isfinite(each).any()
    ]
    return [np.nanmedian(each, axis=0).tolist() for each in found] or [[0, 0]]
