"""Training time until leak-free BUSI fold 2 scores a Dice of 0.75, beside an smp U-Net in a stock trainer."""

import argparse
import math
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import segmentation_models_pytorch as smp
from ignite.engine import Engine, Events
from monai.bundle import ConfigParser
from monai.data import DataLoader
from monai.engines import SupervisedEvaluator, SupervisedTrainer
from monai.handlers import MeanDice
from monai.losses import DiceCELoss
from PIL import Image
from torch.optim import AdamW

from monai_shapes import masks_and_labels
from monai_shapes.bundle.config import Config
from monai_shapes.bundle.export import find_bundle
from monai_shapes.training.fold import FoldTraining, without_validation
from monai_shapes.training.recipe import settled

from .timing import Comparison, print_table
from .training import stock_dataset

GOAL, PATIENCE, PEER_SIZE = 0.75, 5, 256


def race(
    trainer: Engine, evaluator: Engine, run: Callable[[], None], *, limit: float = math.inf
) -> tuple[float, float]:
    """The seconds of training, without the scoring, and the best Dice on the network's grid."""
    spent, best, started = 0.0, 0.0, time.perf_counter()

    @trainer.on(Events.EPOCH_COMPLETED)
    def score() -> None:
        nonlocal spent, best, started
        spent += time.perf_counter() - started
        evaluator.run()
        best = max(best, dice := evaluator.state.metrics["val_dice"])
        print(f"Epoch {trainer.state.epoch}, {spent:.0f} s: Dice {dice:.3f}", flush=True)
        if best >= GOAL or spent >= limit:
            trainer.terminate()
        started = time.perf_counter()

    run()
    return spent, best


def stock_engines(parser: ConfigParser, folder: Path) -> tuple[Engine, Engine]:
    """BUSI's several masks per image are joined into one file first, as MONAI's loaders need."""
    data, device = parser.get_parsed_content("data"), parser.get_parsed_content("device")
    items = []
    for case in data.cases:
        Image.fromarray(data.read_masks(case)[0]).convert("L").save(label := folder / f"{case.name}_mask.png")
        Image.open(case.image).convert("L").save(image := folder / f"{case.name}.png", compress_level=1)
        items.append({"image": image, "label": label})
    training, held_out = (
        [items[row] for row in parser.get_parsed_content(f"{part}#dataset#data")]
        for part in ("train", "validate")
    )
    network = smp.Unet("tu-resnet34", encoder_weights="imagenet", in_channels=1).to(device)
    trainer = SupervisedTrainer(
        device=device,
        max_epochs=100,
        train_data_loader=DataLoader(stock_dataset(training, PEER_SIZE), batch_size=8, shuffle=True),
        network=network,
        optimizer=AdamW(network.parameters(), lr=3e-4),
        loss_function=DiceCELoss(sigmoid=True),
    )
    evaluator = SupervisedEvaluator(
        device=device,
        val_data_loader=DataLoader(stock_dataset(held_out, PEER_SIZE, augmented=False), batch_size=8),
        network=network,
        key_val_metric={"val_dice": MeanDice(output_transform=masks_and_labels)},
        decollate=False,
    )
    return trainer, evaluator


def time_to_dice(busi: Path) -> Comparison:
    """The peer stops after the epoch in which it has used five times our time."""
    config = Config.read(find_bundle("conformal_unet") / "configs" / "train.yaml")
    config = without_validation(
        settled(config.updated({"dataset_dir": busi, "fold": 2, "preset": "compact"}), {})
    )
    with TemporaryDirectory() as scratch:
        fold = FoldTraining(parser := config.parser(), Path(scratch, "fold"), title="conformal_unet")
        ours, our_dice = race(fold.trainer, fold.evaluator, fold.run)
        trainer, evaluator = stock_engines(parser, Path(scratch))
        peer, peer_dice = race(trainer, evaluator, trainer.run, limit=PATIENCE * ours)
    return Comparison(f"To a Dice of {our_dice:.3f}", ours, f"smp ResNet-34 U-Net, to {peer_dice:.3f}", peer)


if __name__ == "__main__":
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("busi", type=Path)
    print_table([time_to_dice(arguments.parse_args().busi)])
