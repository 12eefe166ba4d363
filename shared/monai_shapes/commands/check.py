"""`monai-shapes check`: what a data set holds, its folds, and a look at its masks."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from ..data.cases import Case, LabelledData
from ..data.dataset import open_dataset
from ..data.folds import assign_folds
from ..data.groups.duplicates import duplicate_pairs
from ..data.layouts.listing import CONTACT_SHEET
from ..data.plan import picture_of
from ..data.store import in_threads, remembered
from ..errors import InputError
from ..metrics.regions import count_pieces_and_holes, crop_together
from ..outputs import OutputFolder
from ..reports.overlay import contact_sheet, overlay
from ..reports.text import printable, terminal_table
from ..tables import write_table

DEFAULT_FOLDER = "monai-shapes-check"
TILES, TILE_SIZE = 36, 256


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
    )
    topology = _topology(data)
    print(_describe_images(data), _describe_masks(data, topology), sep="\n\n", end="\n\n", flush=True)
    splits = assign_folds(data, folds=folds, split=split, split_seed=split_seed)
    print(_describe_folds(data, splits))
    folder = Path(output_dir or DEFAULT_FOLDER).expanduser()
    if (folder / "run.json").exists():
        raise InputError(f"{folder} is a run folder, and its splits.csv must stay. Choose another one.")
    output = OutputFolder(folder)
    output.refuse_to_replace([folder / "splits.csv", folder / CONTACT_SHEET])
    with output.writing(folder / "splits.csv") as partial:
        write_table(splits, partial)
    with output.writing(folder / CONTACT_SHEET) as partial:
        _sheet(data, topology).save(partial, quality=88)
    print(f"\nNo problems found. Wrote splits.csv and {CONTACT_SHEET} in {folder}")
    return splits


def _topology(data: LabelledData) -> np.ndarray:
    """The counts of pieces and of holes at native size, (cases, structures, 2)."""

    def count(case: Case) -> list[tuple[int, int]]:
        return [count_pieces_and_holes(crop_together(mask, mask)[0]) for mask in data.read_masks(case)]

    return np.array(
        remembered(
            "topology", data.fingerprint, lambda: list(in_threads(count, data.cases, "Counting pieces"))
        )
    )


def _describe_images(data: LabelledData) -> str:
    shapes = sorted({case.shape for case in data.cases}, key=lambda shape: (shape[0] * shape[1], shape))
    smallest, largest = (f"{width} × {height}" for height, width in (shapes[0], shapes[-1]))
    spacings = [case.spacing for case in data.cases if case.spacing]
    lines = {
        "Data": f"{printable(data.name)} ({printable(str(data.root))})",
        "Cases": f"{len(data.cases)}, {'colour' if data.channels == 3 else 'grey'}",
        "Sizes": smallest if len(shapes) == 1 else f"{len(shapes)}, from {smallest} to {largest}",
        "Spacing": f"{np.min(spacings):.3g} to {np.max(spacings):.3g} mm, known for {len(spacings)} cases"
        if spacings
        else "unknown, so distances are in pixels",
        "Augmenting": f"{'with' if data.mirror else 'no'} mirroring, turns up to {data.max_rotation:g}°",
    }
    return _aligned(lines)


def _describe_masks(data: LabelledData, topology: np.ndarray) -> str:
    rows = [["Structure", "present", "empty", "in pieces", "most pieces", "with holes", "most holes"]]
    for structure, (pieces, holes) in zip(data.structures, topology.transpose(1, 2, 0), strict=True):
        counts = sum(pieces > 0), sum(pieces == 0), sum(pieces > 1), max(pieces), sum(holes > 0), max(holes)
        rows.append([structure, *map(str, counts)])
    return terminal_table(rows, text_columns=1)


def _describe_folds(data: LabelledData, splits: pd.DataFrame) -> str:
    pairs, fold = duplicate_pairs(data), splits["fold"].tolist()
    copied = {index for pair in pairs for index in pair}
    parted = {index for one, other in pairs if fold[one] != fold[other] for index in (one, other)}
    patients, groups = {case.patient for case in data.cases} - {None}, Counter(splits["group"])
    lines = {
        "Duplicates": f"{len(copied)} images have a near-copy, {len(parted)} of them in another fold",
        "Patients": str(len(patients)) if patients else "unknown; a `group` column in cases.csv gives them",
        "Groups": f"{len(groups)}, the largest of {max(groups.values())}",
        "Folds": ", ".join(map(str, np.bincount(fold))) + " cases",
    }
    return _aligned(lines)


def _aligned(lines: dict[str, str]) -> str:
    return "\n".join(f"{title:<12}{text}" for title, text in lines.items())


def _sheet(data: LabelledData, topology: np.ndarray) -> Image.Image:
    """The six oddest masks, by their pieces and holes, and an even sample of the rest."""
    oddness = np.abs(topology - [1, 0]).sum(axis=(1, 2))
    ranked = np.argsort(-oddness, kind="stable").tolist()
    odd = [index for index in ranked[:6] if oddness[index]]
    rest = sorted(ranked[len(odd) :])
    count = min(TILES - len(odd), len(rest))
    cases = [data.cases[index] for index in odd + [rest[k * len(rest) // count] for k in range(count)]]

    def tile(case: Case) -> Image.Image:
        return overlay(
            picture_of(data.read_scan(case), TILE_SIZE, data.window), data.read_masks(case), size=TILE_SIZE
        )

    tiles = dict(zip((case.name for case in cases), in_threads(tile, cases, "Drawing"), strict=True))
    return contact_sheet(tiles, size=TILE_SIZE)
