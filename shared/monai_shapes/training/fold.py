"""Training one fresh network, from where it last stopped."""

import logging
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from ignite.engine import Events
from monai.bundle import ConfigParser
from monai.engines import SupervisedTrainer
from monai.transforms import Randomizable
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from tqdm import tqdm

from ..bundle.config import Config
from ..bundle.export import find_bundle
from ..bundle.weights import weight_files
from ..errors import InputError
from ..losses.shares import GradientShare
from ..losses.with_shape import WithShapeLoss
from ..networks.encoder import TransformerEncoder
from ..networks.hardware import keep_freed_memory, rank, world_size
from ..networks.segmenter import Segmenter
from ..networks.tensors import load_tensors, save_tensors, start_from
from ..tables import write_table
from .batches import GridDataset

logger = logging.getLogger(__name__)

SECONDS_TO_ESTIMATE = 15
SAVING_SHARE = 0.1  # of the time, at most: with a few cases an epoch is quicker than a checkpoint


def prepare_network(
    network: nn.Module, dataset: GridDataset, *, device: str, init_from: Path | None = None, frozen: float = 0
) -> nn.Module:
    """Fit the network to the training fold, and lay it out for the device and the processes.

    `frozen` is the share of a ViT's blocks, from the first, that do not learn.
    """
    if init_from:
        start_from(network, weight_files(find_bundle(init_from), ensemble=False)[0])
    if isinstance(network, Segmenter) and type(network).fit is not Segmenter.fit:
        network.fit(dataset.masks())
    for module in network.modules():
        if isinstance(module, TransformerEncoder) and frozen:
            module.freeze(frozen)
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    _require_fitting_input(network, torch.zeros(1, dataset.plan.channels, *dataset.plan.grid, device=device))
    return DistributedDataParallel(network, find_unused_parameters=True) if world_size() > 1 else network


@torch.no_grad()
def _require_fitting_input(network: nn.Module, image: torch.Tensor) -> None:
    try:
        network.eval()(image)
    except (RuntimeError, AssertionError, ValueError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise InputError(
            f"This network and encoder cannot take an input of {tuple(image.shape[1:])}: {cause}. "
            "Choose another `encoder` or `image_size`."
        ) from error
    network.train()


def without_validation(config: Config) -> Config:
    handlers = config.content["train"]["handlers"]
    return config.updated({"train#handlers": [h for h in handlers if h["_target_"] != "ValidationHandler"]})


class FoldTraining:
    """Runs the config's trainer, and keeps a checkpoint and the learning curves in `folder`.

    Each epoch is seeded afresh, so weights and optimiser are all that an exact continuation needs.
    """

    def __init__(self, parser: ConfigParser, folder: Path, *, title: str, folds_left: int = 1) -> None:
        self.seed = parser.get_parsed_content("seed")
        torch.manual_seed(self.seed)
        self.network = parser.get_parsed_content("network_def")
        self.trainer: SupervisedTrainer = parser.get_parsed_content("train#trainer")
        self.evaluator = parser.get_parsed_content("validate#evaluator")
        self.augmentation = parser.get_parsed_content("train#preprocessing")
        self.folder, self.title = folder, title
        self.checkpoint = folder / "checkpoint.pt"
        self.history: list[dict[str, float]] = []
        self.folds_left, self.next_save = folds_left, 0.0
        self.first_step: tuple[int, float] | None = None

    def run(self) -> None:
        state = self.trainer.state
        if state.epoch == state.max_epochs:
            return
        keep_freed_memory()
        self.trainer.add_event_handler(Events.EPOCH_STARTED, self._start_epoch)
        self.trainer.add_event_handler(Events.ITERATION_STARTED, self._warm_up_losses)
        self.trainer.add_event_handler(Events.ITERATION_COMPLETED, self._count_step)
        self.trainer.add_event_handler(Events.EPOCH_COMPLETED, self._finish_epoch)
        with tqdm(
            desc=self.title,
            initial=state.iteration,
            total=state.max_epochs * state.epoch_length,
            unit="step",
            smoothing=0,
            mininterval=0.2 if sys.stderr.isatty() else 30,
            maxinterval=60,
            disable=rank() > 0,
        ) as self.progress:
            self.trainer.run()

    def resume(self) -> float:
        """Take up the checkpoint, if there is one, and return the seconds of training that it holds."""
        if not self.checkpoint.exists():
            return 0.0
        saved = load_tensors(self.checkpoint)
        self.network.load_state_dict(saved["network"])
        self.trainer.optimizer.load_state_dict(saved["optimizer"])
        self.history = saved["history"]
        self.trainer.state.epoch = len(self.history)
        self.trainer.state.iteration = len(self.history) * self.trainer.state.epoch_length
        self._write_history()
        return sum(row["seconds"] for row in self.history)

    def _start_epoch(self) -> None:
        seed = int(np.random.SeedSequence([self.seed, self.trainer.state.epoch, rank()]).generate_state(1)[0])
        torch.manual_seed(seed)
        if isinstance(self.augmentation, Randomizable):
            self.augmentation.set_random_state(seed)
        self.losses: list[torch.Tensor] = []
        self.started = time.perf_counter()

    def _warm_up_losses(self) -> None:
        loss = self.trainer.loss_function
        for part in loss.modules() if isinstance(loss, nn.Module) else ():
            if isinstance(part, GradientShare):
                part.progress = self.trainer.state.iteration / self.progress.total

    def _count_step(self) -> None:
        self.losses.append(self.trainer.state.output["loss"].detach())
        self.progress.update()
        self.first_step = self.first_step or (self.progress.n, time.perf_counter())
        if (
            self.folds_left
            and rank() == 0
            and (seconds := time.perf_counter() - self.first_step[1]) > SECONDS_TO_ESTIMATE
        ):
            self._announce(seconds / (self.progress.n - self.first_step[0]))

    def _announce(self, seconds_a_step: float) -> None:
        steps = self.progress.total
        fold, left = (
            seconds_a_step * count / 60 for count in (steps, steps * self.folds_left - self.progress.n)
        )
        self.progress.clear()
        logger.info("Expected time: %.1f minutes for a fold's %d steps, %.0f more in all.", fold, steps, left)
        self.folds_left = 0

    def _finish_epoch(self) -> None:
        self.history.append(row := self._measure_epoch())
        self.progress.set_postfix(
            {name: row[name] for name in ("loss", "val_dice") if name in row}, refresh=False
        )
        is_due = row["epoch"] == self.trainer.state.max_epochs or time.perf_counter() >= self.next_save
        if is_due or not np.isfinite(row["loss"]):
            self._save()

    def _save(self) -> None:
        started, weights = time.perf_counter(), self.network.state_dict()
        is_finite = torch.stack([tensor.isfinite().all() for tensor in weights.values()]).all()
        if not (is_finite and np.isfinite(self.history[-1]["loss"])):
            raise InputError(
                f"{self.title}: training diverged in epoch {len(self.history)}: the loss or the weights are "
                "NaN or infinite. Lower `lr` or `shape_weight`, and use a new `output_dir`."
            )
        if rank() == 0:
            optimizer = self.trainer.optimizer.state_dict()
            save_tensors(
                {"network": weights, "optimizer": optimizer, "history": self.history}, self.checkpoint
            )
            self._write_history()
        self.next_save = started + (time.perf_counter() - started) / SAVING_SHARE

    def _measure_epoch(self) -> dict[str, Any]:
        epoch = self.trainer.state.epoch
        validation = self.evaluator.state.metrics if self.evaluator.state.epoch == epoch else {}
        scalars = self.network.scalars() if isinstance(self.network, Segmenter) else {}
        if isinstance(self.trainer.loss_function, WithShapeLoss):
            scalars |= self.trainer.loss_function.take_scalars()
        return {
            "epoch": epoch,
            "loss": torch.stack(self.losses).mean().item(),
            "lr": float(self.trainer.optimizer.param_groups[0]["lr"]),
            "seconds": time.perf_counter() - self.started,
        } | {name: float(value) for name, value in (validation | scalars).items()}

    def _write_history(self) -> None:
        if rank() == 0:
            write_table(pd.DataFrame(self.history), self.folder / "history.csv")
