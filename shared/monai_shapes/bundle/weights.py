"""The weights in a bundle's `models/`, and which images they have seen."""

import filecmp
import hashlib
import shutil
import time
from collections.abc import Iterable
from pathlib import Path

from ..data.cases import Case
from ..errors import InputError
from ..files import read_json, write_json
from ..version import require_known_format


def weight_files(bundle: Path, *, ensemble: bool) -> list[Path]:
    """The folds' weights, for as long as `model.pt` is one of them; otherwise `model.pt` alone."""
    model = bundle / "models" / "model.pt"
    if not model.is_file():
        raise InputError(
            f"{bundle} has no trained weights (models/model.pt). Train it with `python -m monai.bundle run "
            "training`, and use the bundle/ that the training writes into its output_dir."
        )
    metadata = bundle / "configs" / "metadata.json"
    require_known_format(read_json(metadata).get("format_version"), metadata)
    folds = sorted((bundle / "models" / "folds").glob("fold_*.pt")) if ensemble else []
    return folds if any(filecmp.cmp(model, fold, shallow=False) for fold in folds) else [model]


def weight_digest(files: Iterable[Path]) -> str | None:
    """Names weights without their path."""
    return "".join(hashlib.sha256(path.read_bytes()).hexdigest()[:12] for path in files) or None


def seen_images(files: Iterable[Path]) -> set[str]:
    """One-way hashes of the pixels that these weights were trained on."""
    records = [_seen_file(path) for path in files]
    return {pixel_hash for record in records if record.is_file() for pixel_hash in read_json(record)}


def seen_among(cases: Iterable[Case], files: Iterable[Path]) -> list[Case]:
    """Format 1 recorded the hash of the exact numbers, and later ones that of the content."""
    seen = seen_images(files)
    return [case for case in cases if case.facts.content_hash in seen or case.pixel_hash in seen]


def record_seen_images(weights: Path, pixel_hashes: set[str]) -> None:
    write_json(_seen_file(weights), sorted(pixel_hashes))


def copy_weights(source: Path, destination: Path) -> None:
    record_seen_images(destination, seen_images([source]))
    shutil.copyfile(source, destination)


def previous_weights_file(bundle: Path) -> Path:
    folder = bundle / "models" / "previous"
    return folder / f"model_{len(list(folder.glob('*.pt'))) + 1}_{time.strftime('%Y%m%d_%H%M%S')}.pt"


def _seen_file(weights: Path) -> Path:
    return weights.with_suffix(".seen.json")
