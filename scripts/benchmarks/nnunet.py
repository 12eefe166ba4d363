"""Predicting one BUSI scan beside nnU-Net v2 2D, as whole commands."""

import argparse
import shutil
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image

from monai_shapes.data.dataset import open_dataset
from monai_shapes.files import write_json
from tests.commands import CLI, shell

from .bundles import FOLDS, five_fold_bundle
from .timing import Comparison, print_table, seconds

# Neither side's time depends on the values of its weights, so nnU-Net's stay untrained.
SAVE_WEIGHTS = """
import torch
from nnunetv2.run.run_training import get_trainer_from_args
trainer = get_trainer_from_args("1", "2d", 0, device=torch.device("cpu"))
trainer.initialize()
trainer.save_checkpoint(f"{trainer.output_folder}/checkpoint_final.pth")
"""


def write_dataset(busi: Path, folder: Path) -> list[Path]:
    """Every eighth case in nnU-Net's layout, from which it plans its network. Returns the images."""
    data = open_dataset(busi)
    for part in ("imagesTr", "labelsTr"):
        (folder / part).mkdir(parents=True)
    for index, case in enumerate(cases := data.cases[::8]):
        Image.open(case.image).convert("L").save(folder / "imagesTr" / f"case{index}_0000.png")
        mask = data.read_masks(case)[0].astype(np.uint8)
        Image.fromarray(mask).save(folder / "labelsTr" / f"case{index}.png")
    description = {"channel_names": {"0": "grey"}, "labels": {"background": 0, "lesion": 1}}
    write_json(folder / "dataset.json", description | {"numTraining": len(cases), "file_ending": ".png"})
    return sorted((folder / "imagesTr").iterdir())


def runner(home: Path) -> Callable:
    folders = {f"nnUNet_{part}": str(home / part) for part in ("raw", "preprocessed", "results")}
    return partial(shell, cwd=home, nnUNet_compile="false", **folders)


def prepare(busi: Path, programs: Path, home: Path) -> None:
    """nnU-Net's model with five folds, and a folder with one scan."""
    run, name = runner(home), "Dataset001_BUSI"
    images = write_dataset(busi, home / "raw" / name)
    run([programs / "nnUNetv2_plan_and_preprocess", "-d", "1", "-c", "2d", "-np", "2", "-npfp", "1"])
    shutil.copy(home / "raw" / name / "dataset.json", home / "preprocessed" / name)
    run([programs / "python", "-c", SAVE_WEIGHTS])
    model = home / "results" / name / "nnUNetTrainer__nnUNetPlans__2d"
    shutil.copy(home / "raw" / name / "dataset.json", model)
    shutil.copy(home / "preprocessed" / name / "nnUNetPlans.json", model / "plans.json")
    for fold in range(1, FOLDS):
        shutil.copytree(model / "fold_0", model / f"fold_{fold}")
    (home / "scan").mkdir()
    shutil.copy(images[0], home / "scan")


def nnunet(busi: Path, environment: Path, home: Path) -> Iterator[Comparison]:
    programs, run = environment.absolute() / "bin", runner(home)
    if not (home / "scan").exists():
        prepare(busi, programs, home)
    bundles = {preset: five_fold_bundle(home, busi, preset) for preset in ("compact", "foundation")}
    run([programs / "nnUNetv2_predict", "--help"])  # So that both sides find their files in memory.
    contests = {
        "one network, no mirroring": (
            ["--ensemble", "False", "--flip_averaging", "False"],
            ["-f", "0", "--disable_tta"],
        ),
        "each side's defaults": ([], []),
    }
    for title, (our_options, their_options) in contests.items():
        theirs = [
            programs / "nnUNetv2_predict",
            "-i",
            "scan",
            "-o",
            "theirs",
            "-d",
            "1",
            "-c",
            "2d",
            "-device",
            "cpu",
        ]
        peer = seconds(partial(run, [*theirs, *their_options]), repeats=1, warm_up=0)
        for preset, bundle in bundles.items():
            ours = partial(run, [CLI, "predict", bundle, "scan", "--output_dir", "ours", *our_options])
            yield Comparison(f"One scan, `{preset}`, {title}", seconds(ours, repeats=3), "nnU-Net", peer)


if __name__ == "__main__":
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("busi", type=Path)
    arguments.add_argument("environment", type=Path, help="a virtual environment with nnunetv2")
    arguments.add_argument("--home", type=Path, help="a folder that keeps the models")
    args = arguments.parse_args()
    with TemporaryDirectory() as scratch:
        print_table(nnunet(args.busi.absolute(), args.environment, (args.home or Path(scratch)).absolute()))
