"""Saving and loading a network's weights."""

import io
import logging
import pickle
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ..errors import InputError
from ..files import atomic_path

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


def start_from(network: nn.Module, path: Path) -> None:
    """Load trained weights. Layers that depend on the number of structures start afresh."""
    weights, fresh = load_tensors(path), network.state_dict()
    resized = [name for name in weights if name in fresh and weights[name].shape != fresh[name].shape]
    if weights.keys() != fresh.keys() or len(resized) > len(fresh) / 10:
        raise InputError(f"{path} holds another network. Fine-tune it with that bundle's own train.yaml.")
    if resized:
        logger.warning("These have another shape for this data, and start afresh: %s", ", ".join(resized))
    network.load_state_dict(weights | {name: fresh[name] for name in resized})
