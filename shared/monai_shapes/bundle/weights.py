"""The weights in a bundle's `models/`, and which images they have seen."""

import filecmp
import hashlib
import io
import logging
import pickle
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ..errors import InputError
from ..files import atomic_path, read_json, write_json
from ..run_folder.versions import require_known_format

logger = logging.getLogger(__name__)


def save_tensors(content: dict[str, Any], path: Path) -> None:
    # Through memory, so that a full disk is an OSError and equal weights give equal files.
    torch.save(content, buffer := io.BytesIO())
    with atomic_path(path) as partial:
        partial.write_bytes(buffer.getbuffer())


def load_tensors(path: Path) -> dict[str, Any]:
    try:
        return torch.load(path, map_location="cpu", weights_only=True)
    except (RuntimeError, EOFError, pickle.UnpicklingError) as error:
        raise InputError(f"{path} is damaged, or is not a file of plain weights.") from error


def portable_weights(network: nn.Module) -> dict[str, Tensor]:
    return {name: tensor.cpu().contiguous() for name, tensor in network.state_dict().items()}


def load_weights(network: nn.Module, path: Path) -> None:
    weights = load_tensors(path)
    try:
        network.load_state_dict(weights)
    except (InputError, RuntimeError) as error:
        raise InputError(f"{path}: {error}") from error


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


def start_from(network: nn.Module, bundle: Path) -> None:
    """Load a trained bundle's weights. Layers that depend on the number of structures start afresh."""
    [path] = weight_files(bundle, ensemble=False)
    weights, fresh = load_tensors(path), network.state_dict()
    resized = [name for name in weights if name in fresh and weights[name].shape != fresh[name].shape]
    if weights.keys() != fresh.keys() or len(resized) > len(fresh) / 10:
        raise InputError(f"{path} holds another network. Fine-tune it with that bundle's own train.yaml.")
    if resized:
        logger.warning("These have another shape for this data, and start afresh: %s", ", ".join(resized))
    network.load_state_dict(weights | {name: fresh[name] for name in resized})


def seen_images(files: Iterable[Path]) -> set[str]:
    """One-way hashes of the pixels that these weights were trained on."""
    records = [_seen_file(path) for path in files]
    return {pixel_hash for record in records if record.is_file() for pixel_hash in read_json(record)}


def record_seen_images(weights: Path, pixel_hashes: set[str]) -> None:
    write_json(_seen_file(weights), sorted(pixel_hashes))


def copy_weights(source: Path, destination: Path) -> None:
    record_seen_images(destination, seen_images([source]))
    shutil.copyfile(source, destination)


def _seen_file(weights: Path) -> Path:
    return weights.with_suffix(".seen.json")
