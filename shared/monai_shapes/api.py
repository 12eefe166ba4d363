"""Training and predicting from Python."""

import os
import random
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from .bundle.export import opened_bundle
from .commands.train import train
from .errors import unwrapped
from .prediction.configured import fastest_evaluator, inference_config, without_images
from .prediction.predictor import Predictor
from .run_folder.run import read_summary
from .tables import read_table


@dataclass(frozen=True)
class FinishedRun:
    folder: Path

    @property
    def scores(self) -> pd.DataFrame:
        """`scores.csv`: a row for each held-out case and structure. It is empty with `fold="none"`."""
        return read_table(self.folder / "scores.csv") if self.summary["scores"] else pd.DataFrame()

    @property
    def summary(self) -> dict[str, Any]:
        return read_summary(self.folder)

    @cached_property
    def model(self) -> Predictor:
        return load(self.folder)


def cross_validate(
    dataset_dir: str | os.PathLike | None = None,
    *,
    bundle: str | os.PathLike = "conformal_unet",
    **options: Any,
) -> FinishedRun:
    """As `run training`, with any of its options. A nested id is given as `**{"optimizer#eps": 1e-6}`."""
    with _own_random_state():
        return FinishedRun(train(dataset_dir, bundle=bundle, **options).absolute())


def load(bundle: str | os.PathLike, **options: Any) -> Predictor:
    """A run folder, a bundle or its zip, with any options of inference. It runs on this package's code."""
    with _own_random_state(), unwrapped(), opened_bundle(Path(bundle)) as folder:
        return fastest_evaluator(without_images(inference_config(folder, options))).predictor()


@contextmanager
def _own_random_state() -> Iterator[None]:
    python, numpy = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng(devices=range(torch.cuda.device_count())):
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)
