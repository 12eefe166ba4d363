"""`monai-shapes check`: what a data set holds, its folds, and a look at its masks."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import cycle
from math import prod
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pandas as pd
from PIL import Image, ImageColor

from ..data.cases import Case, LabelledData
from ..data.dataset import open_dataset
from ..data.folds import assign_folds, leaks
from ..data.formats.grids import sample
from ..data.formats.slicing import AXIAL, typical_slice
from ..data.groups.duplicates import duplicate_pairs
from ..data.layouts.names import TEST, TRAIN, VAL, relative
from ..data.layouts.walking import CONTACT_SHEET
from ..data.masks.labels import IGNORE
from ..data.masks.values import SQUARE
from ..data.opening.questions import some
from ..data.plan import picture_of
from ..data.planning import describe_plan
from ..data.store import in_threads, remembered
from ..errors import InputError
from ..metrics.regions import count_pieces_and_holes
from ..outputs import OutputFolder
from ..reports.overlay import STRUCTURE_COLOURS, contact_sheet, overlay
from ..reports.text import BLANK, printable, terminal_table
from ..tables import write_table

DEFAULT_FOLDER = "monai-shapes-check"
TILES, TILE_SIZE = 36, 256
COLOUR_NAMES = ("cyan", "yellow", "pink", "green", "orange", "violet", "red", "blue")  # of STRUCTURE_COLOURS
MASK_COLUMNS = (
    "present",
    "empty",
    "fragmented",
    "most components",
    "with holes",
    "most holes",
    "median area",
)


def check(
    dataset_dir: str | Path,
    output_dir: str | Path | None = None,
    *,
    folds: int = 5,
    split: str = "grouped",
    split_seed: int = 0,
    include_normal: bool = False,
    window: Sequence[float] | None = None,
    labels: Mapping[str, Any] | None = None,
    masks: str | None = None,
    fill_outlines: bool | None = None,
    group_by: str | None = None,
    empty_slices: str | None = None,
    first_frame: int | None = None,
) -> pd.DataFrame:
    """Print a description, write `splits.csv` and a contact sheet, and return the splits.

    Any problems are listed together in one InputError.
    """
    data = open_dataset(
        dataset_dir,
        include_normal=include_normal,
        window=window,
        labels=labels,
        masks=masks,
        fill_outlines=fill_outlines,
        group_by=group_by,
        empty_slices=empty_slices,
        first_frame=first_frame,
    )
    topology = _topology(data)
    print(_describe_images(data), _describe_masks(data, topology), sep="\n\n", end="\n\n", flush=True)
    splits = assign_folds(data, folds=folds, split=split, split_seed=split_seed)
    print(_describe_folds(data, splits), describe_plan(data, window=window), sep="\n\n")
    folder = Path(output_dir or DEFAULT_FOLDER).expanduser()
    if (folder / "run.json").exists():
        raise InputError(f"{folder} is a run folder, and its splits.csv must stay. Choose another one.")
    output = OutputFolder(folder)
    output.refuse_to_replace([folder / "splits.csv", folder / CONTACT_SHEET])
    with output.writing(folder / "splits.csv") as partial:
        write_table(splits, partial)
    with output.writing(folder / CONTACT_SHEET) as partial:
        _sheet(data, topology).save(partial, quality=88, subsampling=0)
    verdict = "The data's own split has data leakage" if leaks(data, splits) else "No problems found"
    print(f"\n{verdict}. Wrote splits.csv and {CONTACT_SHEET} in {printable(str(folder))}")
    return splits


def _topology(data: LabelledData) -> np.ndarray:
    """(cases, structures, 3): the counts of pieces and of holes, and the share of the image.

    Of separate frames, they are the highest counts.
    """

    def count(case: Case) -> list[tuple[float, ...]]:
        rows: list[tuple[float, ...]] = []
        for mask in data.read_masks(case):
            own = case.frames.of(mask) if case.frames else mask
            counts = count_pieces_and_holes(own, by_frame=bool(case.frames))
            rows.append((*counts, np.count_nonzero(own) / own.size))
        return rows

    return np.array(
        remembered(
            "shapes", data.fingerprint, lambda: list(in_threads(count, data.cases, "Counting components"))
        )
    )


def _describe_images(data: LabelledData) -> str:
    shapes = sorted({case.shape for case in data.cases}, key=lambda shape: (prod(shape), shape))
    smallest, largest = (" × ".join(map(str, shape[::-1])) for shape in (shapes[0], shapes[-1]))
    spacings = [case.spacing for case in data.cases if case.spacing]
    colours = {1: "grey", 3: "colour"}.get(data.channels, f"{data.channels} channels")
    example = next((case for case in data.cases if case.masks), data.cases[0])
    masks = dict.fromkeys(relative(mask.path, data.root) for mask in example.masks)
    parts = Counter(case.part for part in (data, data.test) if part for case in part.cases if case.part)
    stacks = Counter(case.facts.stack for case in data.cases)
    labelled = [len(case.labelled.indices) for case in data.cases if case.labelled]
    lines = [
        ("Data", f"{data.name} ({data.root})"),
        ("Layout", data.layout),
        ("Example", f"{relative(example.image, data.root)} with {some(masks)}"),
        ("Cases", f"{len(data.cases)}, {colours}"),
        ("Stacks", ", ".join(f"{count} {stack}s" for stack, count in stacks.items() if stack)),
        ("Labelled", f"{sum(labelled)} slices or frames of {len(labelled)} cases" if labelled else ""),
        ("Own split", ", ".join(f"{parts[part]} {part}" for part in (TRAIN, VAL, TEST) if parts[part])),
        ("Sizes", smallest if len(shapes) == 1 else f"{len(shapes)}, from {smallest} to {largest}"),
        (
            "Spacing",
            f"{min(map(min, spacings)):.3g} to {max(map(max, spacings)):.3g} mm, "
            f"known for {len(spacings)} cases"
            if spacings
            else "unknown, so distances are in pixels",
        ),
        ("Augmenting", f"{'with' if data.mirror else 'no'} mirroring, rotation up to {data.max_rotation:g}°"),
    ]
    for reason, paths in data.left_out.items():
        lines.append(
            ("Left out", f"{len(paths)} {reason}: {some((relative(p, data.root) for p in paths), 2)}")
        )
    return _aligned(lines)


def _describe_masks(data: LabelledData, topology: np.ndarray) -> str:
    rows = [["Structure", *MASK_COLUMNS]]
    for structure, (pieces, holes, shares) in zip(data.structures, topology.transpose(1, 2, 0), strict=True):
        counts = sum(pieces > 0), sum(pieces == 0), sum(pieces > 1), max(pieces), sum(holes > 0), max(holes)
        area = f"{100 * np.median(shares[shares > 0]):.3g}%" if shares.any() else BLANK
        rows.append([structure, *(f"{count:.0f}" for count in counts), area])
    ignoring = sum(IGNORE in data.held(case) for case in data.cases)
    is_drawn = any(mask.drawing for case in data.cases for mask in case.masks)
    lines = [("Meaning", str(meaning)) for meaning in data.meanings.values() if not is_drawn]
    lines.append(("Colours", ", ".join(map(" in ".join, zip(data.structures, cycle(COLOUR_NAMES))))))
    lines.append(("Filled", ", ".join(data.filled)))
    lines.append(("Ignored", f"some pixels of {ignoring} cases, hatched in white" if ignoring else ""))
    return "\n\n".join(filter(None, [terminal_table(rows, text_columns=1), _aligned(lines)]))


def _describe_folds(data: LabelledData, splits: pd.DataFrame) -> str:
    pairs, fold = duplicate_pairs(data), splits["fold"].tolist()
    copied = {index for pair in pairs for index in pair}
    parted = {index for one, other in pairs if fold[one] != fold[other] for index in (one, other)}
    groups, sizes = Counter(splits["group"]), Counter(fold)
    largest = splits["image"][splits["group"] == groups.most_common(1)[0][0]].tolist()
    sources = sorted({link.partition(":")[0] for case in data.cases for link in case.links})
    lines = [
        ("Duplicates", f"{len(copied)} images have a near-copy, {len(parted)} of them in another fold"),
        (
            "Patients",
            f"by {' and '.join(sources)}" if sources else "unknown; group_by or a cases.csv gives them",
        ),
        (
            "Groups",
            f"{len(groups)}, the largest of {len(largest)}" + f": {some(largest)}" * (len(largest) > 1),
        ),
        ("Folds", f"{sizes[-1]} cases to train on, {sizes[0]} to score")
        if -1 in sizes
        else ("Folds", ", ".join(str(sizes[number]) for number in sorted(sizes)) + " cases"),
    ]
    for note, cases in leaks(data, splits).items():
        examples = some(" with ".join(relative(case.image, data.root) for case in pair) for pair in cases)
        lines.append(("", f"{note} For example: {examples}"))
    return _aligned(lines)


def _aligned(lines: list[tuple[str, str]]) -> str:
    return "\n".join(printable(f"{title:<12}{text}" if title else text) for title, text in lines if text)


def _sheet(data: LabelledData, topology: np.ndarray) -> Image.Image:
    """The six oddest masks, by their pieces and holes, and an even sample of the rest."""
    oddness = np.abs(topology[..., :2] - [1, 0]).sum(axis=(1, 2))
    ranked = np.argsort(-oddness, kind="stable").tolist()
    odd = [index for index in ranked[:6] if oddness[index]]
    rest = sorted(ranked[len(odd) :])
    count = min(TILES - len(odd), len(rest))
    cases = [data.cases[index] for index in odd + [rest[k * len(rest) // count] for k in range(count)]]

    def tile(case: Case) -> Image.Image:
        slicing, whole = case.shown_in(AXIAL), data.read_masks(case)
        index = typical_slice(slicing.of_pixels(whole.max(axis=0)))
        scan = slicing.shown_scan(data.read_scan(case), index)
        picture = picture_of(scan, TILE_SIZE, data.window)
        if (ignored := data.read_ignored(case)) is not None:
            picture = picture.copy()
            hatching = np.indices(picture.shape[:2]).sum(axis=0) // 3 % 2 == 0
            picture[hatching & _reduced(slicing.shown(ignored, index), picture.shape)] = 255
        height, width = (max(1, round(side * TILE_SIZE / max(scan.shape))) for side in scan.shape)
        masks = np.stack([_reduced(slicing.shown(mask, index), (height, width)) for mask in whole])
        drawn = np.array(overlay(picture, masks, size=TILE_SIZE))
        for mask, colour in zip(masks, cycle(STRUCTURE_COLOURS)):
            rim = mask & ~cv2.erode(mask.view(np.uint8), SQUARE).view(bool)
            drawn[rim] = ImageColor.getrgb(colour)
        return Image.fromarray(drawn)

    tiles = dict(zip((case.name for case in cases), in_threads(tile, cases, "Drawing"), strict=True))
    return contact_sheet(tiles, size=TILE_SIZE)


def _reduced(mask: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """With every pixel that holds any of the mask, so that specks and thin lines stay in sight."""
    step = -(-mask.shape[0] // shape[0]), -(-mask.shape[1] // shape[1])
    widened = cv2.dilate(mask.view(np.uint8), np.ones(step, np.uint8))
    return sample(widened, shape[:2]) > 0
