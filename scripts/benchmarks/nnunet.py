"""Predicting a folder beside nnU-Net v2 2D, as whole commands with one network and no mirroring."""

import argparse
import shutil
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from PIL import Image

from monai_shapes.data.dataset import open_dataset
from monai_shapes.files import write_json
from tests.commands import bundle_command, shell

from .prediction import train_briefly
from .timing import Comparison, print_table, seconds

COUNTS = (1, 80)
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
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


def nnunet(busi: Path, environment: Path) -> list[Comparison]:
    programs, comparisons = environment.absolute() / "bin", []
    with TemporaryDirectory() as scratch:
        home, name = Path(scratch), "Dataset001_BUSI"
        folders = {f"nnUNet_{part}": str(home / part) for part in ("raw", "preprocessed", "results")}
        run = partial(shell, cwd=home, nnUNet_compile="false", **folders)
        images = write_dataset(busi, home / "raw" / name)
        run([programs / "nnUNetv2_plan_and_preprocess", "-d", "1", "-c", "2d", "-np", "2", "-npfp", "2"])
        run([programs / "python", "-c", SAVE_WEIGHTS])
        model = home / "results" / name / "nnUNetTrainer__nnUNetPlans__2d"
        shutil.copy(home / "raw" / name / "dataset.json", model)
        shutil.copy(home / "preprocessed" / name / "nnUNetPlans.json", model / "plans.json")
        config = train_briefly(home) / "configs" / "inference.yaml"
        for count in COUNTS:
            (inputs := home / f"images_{count}").mkdir()
            for image in images[:count]:
                shutil.copy(image, inputs)
            ours = bundle_command("inference", config, dataset_dir=inputs, output_dir=f"ours_{count}")
            peer = [programs / "nnUNetv2_predict", "-i", inputs, "-o", f"peer_{count}", "-d", "1", "-c", "2d"]
            peer += ["-f", "0", "--disable_tta", "-device", DEVICE]
            our_time, peer_time = (
                seconds(partial(run, words), repeats=1, warm_up=0) for words in (ours, peer)
            )
            comparisons.append(Comparison(f"Predict {count} of BUSI's scans", our_time, "nnU-Net", peer_time))
    return comparisons


if __name__ == "__main__":
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("busi", type=Path)
    arguments.add_argument("environment", type=Path, help="a virtual environment with nnunetv2")
    args = arguments.parse_args()
    # A bundle's code is also called `scripts`.
    del sys.modules["scripts"]
    print_table(nnunet(args.busi, args.environment))
