"""How long to train, and the learning rate on the way."""

import math
from collections import defaultdict
from functools import partial
from typing import Any

from ignite.engine import Engine, Events
from monai.engines import IterationEvents
from torch import nn
from torch.optim import Optimizer

from ..errors import InputError
from ..networks.encoder import Encoder, TransformerEncoder


def epochs_for(cases: float, *, at_100_cases: int, least_steps: int = 0, batch_size: int = 8) -> int:
    """More data needs more steps but fewer passes: the epochs fall with the square root of its size.

    A handful of cases still gets about `least_steps`. Each of an epoch's tiles counts as a case.
    """
    steps_an_epoch = max(1, int(0.8 * cases) // batch_size)
    return max(2, round(at_100_cases * math.sqrt(100 / max(cases, 25))), round(least_steps / steps_an_epoch))


def parameter_groups(
    network: nn.Module, *, lr: float, encoder_rate: float, block_decay: float = 1
) -> list[dict[str, Any]]:
    """For an optimiser, fastest first. The pretrained encoder learns at `encoder_rate` times `lr`.

    In a ViT that holds for the last block, and each block before it gets `block_decay` times the next one's.
    """
    rates: dict[nn.Parameter, float] = {}
    for encoder in (module for module in network.modules() if isinstance(module, Encoder)):
        rates |= dict.fromkeys(encoder.stages.parameters(), encoder_rate)
        for depth, block in enumerate(
            encoder.stages.blocks[::-1] if isinstance(encoder, TransformerEncoder) else ()
        ):
            rates |= dict.fromkeys(block.parameters(), encoder_rate * block_decay**depth)
    by_rate = defaultdict(list)
    for parameter in network.parameters():
        if parameter.requires_grad:
            by_rate[lr * rates.get(parameter, 1)].append(parameter)
    return [{"params": by_rate[rate], "lr": rate} for rate in sorted(by_rate, reverse=True)]


class GradientClipping:
    """Scales the gradient down to a length of `max_norm` before each step, if that is given."""

    def __init__(self, network: nn.Module, *, max_norm: float | None) -> None:
        self.network, self.max_norm = network, max_norm

    def attach(self, engine: Engine) -> None:
        if max_norm := self.max_norm:
            clip = partial(nn.utils.clip_grad_norm_, list(self.network.parameters()), max_norm, foreach=True)
            engine.add_event_handler(IterationEvents.BACKWARD_COMPLETED, lambda: clip())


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
