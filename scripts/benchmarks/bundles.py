"""Trained bundles for the benchmarks of predicting. With a `home`, they are kept for the next benchmark."""

import shutil
from pathlib import Path

import torch

from tests.commands import CLI, shell

FOLDS = 5


def five_fold_bundle(home: Path, busi: Path, preset: str) -> Path:
    """Time depends on the weights only through the masks' outlines, so one briefly trained fold serves.

    Its copies differ by a rounding error, so that each is read, exported and loaded for itself.
    """
    if not (bundle := home / preset).exists():
        options = ["--preset", preset, "--fold", "0", "--train_cases", "96", "--epochs", "8"]
        shell([CLI, "train", busi, "--output_dir", f"{preset}_run", *options], home)
        shutil.copytree(home / f"{preset}_run" / "bundle", bundle)
    folds, weights = bundle / "models" / "folds", torch.load(bundle / "models" / "model.pt")
    for fold in range(FOLDS):
        if not (path := folds / f"fold_{fold}.pt").exists():
            torch.save(weights | {"head.bias": weights["head.bias"] + 1e-6 * (fold + 1)}, path)
    shell([CLI, "predict", bundle, min(busi.rglob("*).png")), "--output_dir", f"{preset}_first"], home)
    return bundle
