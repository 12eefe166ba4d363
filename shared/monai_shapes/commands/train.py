"""`monai-shapes train`, and Python's `cross_validate`: `run training` with no config file to find."""

import os
from pathlib import Path
from typing import Any

from ..bundle.config import Config
from ..bundle.export import opened_bundle
from ..errors import InputError, unwrapped
from ..training.cross_validation import CrossValidation


def train(dataset_dir: str | os.PathLike | None, *, bundle: str | os.PathLike, **options: Any) -> Path:
    """Returns the run folder."""
    with unwrapped(), opened_bundle(Path(bundle)) as folder:
        config = Config.read(folder.resolve() / "configs" / "train.yaml")
        if "folds" not in config.content:
            raise InputError(f"{bundle} has no folds. Train it with `python -m monai.bundle run training`.")
        training = CrossValidation(config.with_options({"dataset_dir": dataset_dir} | options))
        training.run_folds()
        return training.run.folder
