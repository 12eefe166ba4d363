"""The Predictor's engine on PyTorch."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from monai.inferers import Inferer
from torch import Tensor, nn

from ..data.plan import Plan
from ..networks.tensors import load_weights
from .folder import require_mirroring
from .predictor import Predictor


@dataclass(frozen=True)
class TorchEngine:
    networks: Sequence[Any]
    inferer: Callable[[Tensor, Any], Tensor]
    device: str | torch.device

    @torch.no_grad()
    def __call__(self, views: np.ndarray) -> np.ndarray:
        images = self.images(views)
        return torch.stack([self.inferer(images, network) for network in self.networks]).numpy(force=True)

    @torch.no_grad()
    def contours(self, views: np.ndarray) -> np.ndarray:
        """The first network's: different folds' points do not correspond, so they have no mean."""
        return self.networks[0].contours(self.images(views)).numpy(force=True)

    def images(self, views: np.ndarray) -> Tensor:
        images = torch.tensor(views, device=self.device)
        return images if images.is_floating_point() else images / 255


class ProbabilityInferer(Inferer):
    """A network's probabilities, always in float32, so that masks do not depend on the hardware's choice.

    MONAI Label hands it a whole view. Given a `plan` with tiles, it has the Predictor cut that up.
    """

    def __init__(
        self, *, flip_averaging: bool = False, mirror: bool = True, plan: Plan | None = None
    ) -> None:
        require_mirroring(flip_averaging, mirror)
        self.flip_averaging, self.plan = flip_averaging, plan

    def __call__(self, inputs: Tensor, network: Callable[..., Tensor], *args: Any, **kwargs: Any) -> Tensor:
        if self.plan is None or inputs.shape[2:] == tuple(self.plan.grid):
            return self._probabilities(inputs, network)
        engine = TorchEngine([network], self._probabilities, inputs.device)
        votes = Predictor(engine=engine, plan=self.plan, structures=()).votes(list(inputs.numpy(force=True)))
        return torch.from_numpy(np.stack([each.probabilities for each in votes]))

    def _probabilities(self, inputs: Tensor, network: Callable[..., Tensor]) -> Tensor:
        inputs = inputs.contiguous(memory_format=torch.channels_last)
        probabilities = network(inputs).sigmoid()
        if self.flip_averaging:
            return (probabilities + network(inputs.flip(-1)).sigmoid().flip(-1)) / 2
        return probabilities


def load_networks(network: nn.Module, files: Sequence[Path], device: str | torch.device) -> list[nn.Module]:
    """A copy of the network for each file of weights, ready to predict."""
    copies = [deepcopy(network) for _ in files]
    for copy, path in zip(copies, files, strict=True):
        load_weights(copy, path)
        copy.to(device, memory_format=torch.channels_last).eval()  # type: ignore[call-overload]
    return copies
