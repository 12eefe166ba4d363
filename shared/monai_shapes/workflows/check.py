"""`monai-shapes check`: what a data set holds, its folds, and a look at its masks."""

import hashlib
import io
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from PIL import Image

from ..data.cases import Case, LabelledData
from ..data.dataset import open_dataset
from ..data.duplicates import duplicate_pairs
from ..data.folds import assign_folds
from ..data.listing import CONTACT_SHEET
from ..data.reading import read_scan, to_grid
from ..data.store import in_threads, remembered
from ..errors import InputError
from ..files import atomic_path, read_json, write_json
from ..metrics.regions import count_pieces_and_holes, crop_together
from ..reports.overlay import contact_sheet, overlay
from ..reports.text import printable, terminal_table
from ..tables import write_table

DEFAULT_FOLDER = "monai-shapes-check"
RECEIPT = ".check.json"  # the hashes of what the last check wrote here
TILES, TILE_SIZE = 36, 256


def check(
    dataset_dir: str | Path,
    output_dir: str | Path | None = None,
    *,
    folds: int = 5,
    split: str = "grouped",
    split_seed: int = 0,
    include_normal: bool = False,
) -> pd.DataFrame:
    """Print a description, write `splits.csv` and a contact sheet, and return the splits.

    Any problems are listed together in one InputError.
    """
    data = open_dataset(dataset_dir, include_normal=include_normal)
    topology = _topology(data)
    print(_describe_images(data), _describe_masks(data, topology), sep="\n\n", end="\n\n", flush=True)
    splits = assign_folds(data, folds=folds, split=split, split_seed=split_seed)
    print(_describe_folds(data, splits))
    folder = Path(output_dir or DEFAULT_FOLDER).expanduser()
    _write_own_files(folder, {"splits.csv": _csv(splits), CONTACT_SHEET: _sheet(data, topology)})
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


def _csv(splits: pd.DataFrame) -> bytes:
    with TemporaryDirectory() as scratch:
        write_table(splits, Path(scratch, "splits.csv"))
        return Path(scratch, "splits.csv").read_bytes()


def _sheet(data: LabelledData, topology: np.ndarray) -> bytes:
    """A JPEG of the six oddest masks, by their pieces and holes, and an even sample of the rest."""
    oddness = np.abs(topology - [1, 0]).sum(axis=(1, 2))
    ranked = np.argsort(-oddness, kind="stable").tolist()
    odd = [index for index in ranked[:6] if oddness[index]]
    rest = sorted(ranked[len(odd) :])
    count = min(TILES - len(odd), len(rest))
    cases = [data.cases[index] for index in odd + [rest[k * len(rest) // count] for k in range(count)]]

    def tile(case: Case) -> Image.Image:
        grid = to_grid(read_scan(case.image), size=TILE_SIZE, channels=3, window=data.window)
        return overlay(np.moveaxis(grid, 0, -1), data.read_masks(case), size=TILE_SIZE)

    tiles = dict(zip((case.name for case in cases), in_threads(tile, cases, "Drawing"), strict=True))
    jpeg = io.BytesIO()
    contact_sheet(tiles, size=TILE_SIZE).save(jpeg, format="JPEG", quality=88)
    return jpeg.getvalue()


def _write_own_files(folder: Path, files: dict[str, bytes]) -> None:
    """Replace a file only if a check wrote it and nobody has edited it since."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Choose another --output_dir.")
    hashes = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    receipt = read_json(folder / RECEIPT) if (folder / RECEIPT).exists() else {}
    for name in filter(lambda name: (folder / name).exists(), files):
        found = hashlib.sha256((folder / name).read_bytes()).hexdigest()
        # A run's folds stay as they are, even if a check wrote them first.
        replaceable = found == receipt.get(name) and not (
            name == "splits.csv" and (folder / "run.json").exists()
        )
        if found != hashes[name] and not replaceable:
            raise InputError(
                f"{folder / name} exists, and is not this command's. Choose another --output_dir."
            )
    for name, content in files.items():
        with atomic_path(folder / name) as partial:
            partial.write_bytes(content)
    write_json(folder / RECEIPT, hashes)
