"""From images on the grid to probabilities."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any

import torch
from monai.inferers import Inferer
from torch import Tensor, nn

from ..bundle.weights import load_weights
from ..errors import InputError


class ProbabilityInferer(Inferer):
    """A network's probabilities, always in float32, so that masks do not depend on the hardware's choice."""

    def __init__(self, *, flip_averaging: bool = False, mirror: bool = True) -> None:
        if flip_averaging and not mirror:
            raise InputError(
                "`flip_averaging` needs a model trained with `mirror`, which is off for this data."
            )
        self.flip_averaging = flip_averaging

    def __call__(self, inputs: Tensor, network: Callable[..., Tensor], *args: Any, **kwargs: Any) -> Tensor:
        inputs = inputs.contiguous(memory_format=torch.channels_last)
        probabilities = network(inputs).sigmoid()
        if self.flip_averaging:
            return (probabilities + network(inputs.flip(-1)).sigmoid().flip(-1)) / 2
        return probabilities


def load_members(network: nn.Module, files: Sequence[Path], device: str | torch.device) -> list[nn.Module]:
    """A copy of the network for each file of weights, ready to predict."""
    members = [deepcopy(network) for _ in files]
    for member, path in zip(members, files, strict=True):
        load_weights(member, path)
        member.to(device, memory_format=torch.channels_last).eval()  # type: ignore[call-overload]
    return members


def member_probabilities(members: Sequence[nn.Module], inferer: Inferer, images: Tensor) -> Tensor:
    """`(members, B, S, H, W)`."""
    return torch.stack([inferer(images, member) for member in members])
