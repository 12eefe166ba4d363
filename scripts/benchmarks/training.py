"""A training epoch of each bundle, beside the same network and loss in a stock MONAI trainer."""

import argparse
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from ignite.engine import Engine, Events
from monai import transforms
from monai.bundle import ConfigParser
from monai.data import CacheDataset, DataLoader
from monai.engines import SupervisedTrainer
from PIL import Image

from monai_shapes import LHMCFNet, SPGNet
from monai_shapes.bundle.config import Config
from monai_shapes.bundle.export import find_bundle
from monai_shapes.data.phantoms import draw_phantom
from monai_shapes.training.fold import FoldTraining, without_validation
from monai_shapes.training.recipe import settled

from .timing import Comparison, print_table

BUNDLES = ("conformal_unet", "hbsn_unet", "spgnet", "lhmcf_net")
KEYS = ("image", "label")
# MONAI cannot split their training outputs by sample, which it does by default.
SEVERAL_OUTPUTS = (SPGNet, LHMCFNet)


def write_cases(folder: Path, count: int, *, scale: int) -> list[dict[str, str]]:
    """Grey phantoms of about `scale` × (100 × 140) pixels."""
    items = []
    for index in range(count):
        image, masks = draw_phantom(np.random.default_rng(index), scale=scale)
        paths = [folder / part / f"{index}.png" for part in ("images", "masks")]
        for path, pixels in zip(paths, (image, masks[0] * np.uint8(255)), strict=True):
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(path, compress_level=1)
        items.append(dict(zip(KEYS, map(str, paths), strict=True)))
    return items


def stock_dataset(items: Sequence[dict], size: int, *, augmented: bool = True) -> CacheDataset:
    """As MONAI's tutorials build one: cached loading, and transforms sample by sample."""
    loading = [
        transforms.LoadImaged(KEYS, ensure_channel_first=True),
        transforms.ScaleIntensityd(KEYS),
        transforms.Resized(KEYS, (size, size), mode=("area", "nearest")),
    ]
    augmentation = [
        transforms.RandFlipd(KEYS, prob=0.5, spatial_axis=0),
        transforms.RandAffined(
            KEYS, prob=1, rotate_range=0.3, scale_range=0.2, translate_range=10, mode=("bilinear", "nearest")
        ),
        transforms.RandAdjustContrastd("image", prob=1, gamma=(0.7, 1.4)),
    ]
    return CacheDataset(
        items, transforms.Compose(loading + (augmentation if augmented else [])), progress=False
    )


def stock_trainer(parser: ConfigParser, items: list[dict[str, str]]) -> SupervisedTrainer:
    dataset = stock_dataset(items, parser.get_parsed_content("image_size"))
    network = parser.get_parsed_content("network_def")
    network.fit(parser.get_parsed_content("train#dataset").masks())
    return SupervisedTrainer(
        device=(device := parser.get_parsed_content("device")),
        max_epochs=parser.get_parsed_content("epochs"),
        train_data_loader=DataLoader(
            dataset, batch_size=parser.get_parsed_content("batch_size"), shuffle=True
        ),
        network=network.to(device),
        optimizer=torch.optim.AdamW(network.parameters(), lr=1e-3),
        loss_function=parser.get_parsed_content("loss"),
        decollate=not isinstance(network, SEVERAL_OUTPUTS),
    )


def epoch_seconds(trainer: Engine, run: Callable[[], None]) -> float:
    """The median epoch after the first."""
    times: list[float] = []
    trainer.add_event_handler(
        Events.EPOCH_STARTED | Events.COMPLETED, lambda: times.append(time.perf_counter())
    )
    run()
    return float(np.median(np.diff(times)[1:]))


def training_epochs(
    bundles: Sequence[str] = BUNDLES, *, cases: int = 96, epochs: int = 4
) -> list[Comparison]:
    """Ours includes its checkpoint, and runs second, because it tunes the whole process's allocator."""
    with TemporaryDirectory() as scratch:
        items = write_cases(data := Path(scratch, "data"), cases, scale=4)
        options = {"dataset_dir": data, "pretrained": False, "epochs": epochs, "fold": "none"}
        files = [find_bundle(name) / "configs" / "train.yaml" for name in bundles]
        configs = [without_validation(settled(Config.read(file).updated(options), {})) for file in files]
        trainers = (stock_trainer(config.parser(), items) for config in configs)
        stock = [epoch_seconds(trainer, trainer.run) for trainer in trainers]
        comparisons = []
        for name, config, peer in zip(bundles, configs, stock, strict=True):
            fold = FoldTraining(config.parser(), Path(scratch, name), title=name)
            ours = epoch_seconds(fold.trainer, fold.run)
            comparisons.append(
                Comparison(f"`{name}`: an epoch of {cases} images", ours, "stock trainer", peer)
            )
    return comparisons


if __name__ == "__main__":
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("bundles", nargs="*", default=BUNDLES)
    print_table(training_epochs(arguments.parse_args().bundles))
