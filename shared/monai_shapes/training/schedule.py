"""How long to train, and the learning rate on the way."""

import math
from collections import defaultdict
from typing import Any

from ignite.engine import Engine, Events
from torch import nn
from torch.optim import Optimizer

from ..errors import InputError


def epochs_for(cases: int, *, at_100_cases: int) -> int:
    """More data needs more steps but fewer passes: the epochs fall with the square root of its size."""
    return max(2, round(at_100_cases * math.sqrt(100 / max(cases, 25))))


def parameter_groups(network: nn.Module, *, lr: float, encoder_rate: float) -> list[dict[str, Any]]:
    """For an optimiser, fastest first. The pretrained encoder learns at `encoder_rate` times `lr`."""
    by_rate = defaultdict(list)
    for name, parameter in network.named_parameters():
        by_rate[lr * encoder_rate if "encoder" in name.split(".") else lr].append(parameter)
    return [{"params": by_rate[rate], "lr": rate} for rate in sorted(by_rate, reverse=True)]


class ScheduleHandler:
    """Sets the learning rate from the iteration alone, so a resumed run needs no state of it.

    `kind` is "cosine" (down to zero), "step" (times `step_factor` every `step_epochs`) or "constant".
    The rate rises linearly over the first `warm_up` of the training.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        *,
        kind: str = "cosine",
        warm_up: float = 0.1,
        step_epochs: int = 15,
        step_factor: float = 0.9,
    ) -> None:
        if kind not in ("cosine", "step", "constant"):
            raise InputError(f"The schedule must be cosine, step or constant, not {kind!r}.")
        self.optimizer, self.kind, self.warm_up = optimizer, kind, warm_up
        self.step_epochs, self.step_factor = step_epochs, step_factor
        self.peaks = [group["lr"] for group in optimizer.param_groups]

    def factor(self, progress: float, epochs: int) -> float:
        if progress < self.warm_up:
            return progress / self.warm_up
        if self.kind == "cosine":
            return (1 + math.cos(math.pi * (progress - self.warm_up) / (1 - self.warm_up))) / 2
        return self.step_factor ** (progress * epochs // self.step_epochs) if self.kind == "step" else 1.0

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.ITERATION_STARTED, self._set_rate)

    def _set_rate(self, engine: Engine) -> None:
        state = engine.state
        assert state.max_epochs
        assert state.epoch_length
        factor = self.factor(
            (state.iteration - 0.5) / (state.max_epochs * state.epoch_length), state.max_epochs
        )
        for group, peak in zip(self.optimizer.param_groups, self.peaks, strict=True):
            group["lr"] = peak * factor
