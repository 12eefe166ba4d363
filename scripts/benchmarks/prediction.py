"""Predicting file to file beside a stock MONAI pipeline, a warm MONAI Label request, and `--help`."""

import argparse
import subprocess
import sys
from contextlib import chdir, redirect_stdout
from functools import partial
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory

import monai.bundle
import requests
import torch
from monai import transforms
from monai.data import DataLoader, Dataset
from monai.engines import SupervisedEvaluator

from monai_shapes import PyramidUNet
from monai_shapes.bundle.export import find_bundle
from tests.commands import CLI, free_port, server

from .timing import Comparison, print_table, seconds
from .training import write_cases

# The phantoms' scale, and how many there are.
FOLDERS = ((1, 100), (4, 100), (40, 4), (1, 10_000))


def train_briefly(home: Path) -> Path:
    config = find_bundle("conformal_unet") / "configs" / "train.yaml"
    with chdir(home):
        monai.bundle.run(
            "training", config_file=str(config), output_dir="run", pretrained=False, epochs=4, fold="none"
        )
    return home / "run" / "bundle"


def our_inference(bundle: Path, images: Path) -> None:
    with TemporaryDirectory() as output:
        config = str(bundle / "configs" / "inference.yaml")
        monai.bundle.run("inference", config_file=config, dataset_dir=str(images), output_dir=output)


def stock_inference(bundle: Path, images: Path) -> None:
    """The components of a model-zoo bundle's inference config."""
    network = PyramidUNet(in_channels=1, out_channels=1, pretrained=False)
    network.load_state_dict(torch.load(bundle / "models" / "model.pt", weights_only=True))
    before = transforms.Compose(
        [
            transforms.LoadImaged("image", ensure_channel_first=True),
            transforms.ScaleIntensityd("image"),
            transforms.Resized("image", (160, 160), mode="bilinear"),
        ]
    )
    with TemporaryDirectory() as output:
        after = [
            transforms.Activationsd("pred", sigmoid=True),
            transforms.Invertd("pred", before, orig_keys="image", nearest_interp=False),
            transforms.AsDiscreted("pred", threshold=0.5),
            transforms.SaveImaged(
                "pred", output_dir=output, output_ext=".png", output_dtype="uint8", scale=255, print_log=False
            ),
        ]
        loader = DataLoader(Dataset([{"image": str(path)} for path in images.iterdir()], before))
        device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        SupervisedEvaluator(
            device, loader, network.to(device), postprocessing=transforms.Compose(after)
        ).run()


def folders(home: Path, bundle: Path) -> list[Comparison]:
    comparisons = []
    for scale, count in FOLDERS:
        write_cases(folder := home / f"{scale}_{count}", count, scale=scale)
        ours, stock = (
            seconds(partial(work, bundle, folder / "images"), repeats=1, warm_up=not comparisons)
            for work in (our_inference, stock_inference)
        )
        title = f"Predict {count} files of {140 * scale} × {100 * scale}"
        comparisons.append(Comparison(title, ours, "stock pipeline", stock))
    return comparisons


def label_request(home: Path, bundle: Path, environment: Path) -> Comparison:
    url = f"http://127.0.0.1:{(port := free_port())}"
    command = [
        CLI,
        "label",
        bundle,
        "--studies",
        home / "4_100" / "images",
        "--port",
        str(port),
        "--environment",
        environment,
    ]
    with server(command, home, f"{url}/info/"):
        warm = seconds(
            lambda: requests.post(f"{url}/infer/run?image=0").raise_for_status(), repeats=20, warm_up=3
        )
    return Comparison("MONAI Label `/infer`, warm, 560 × 400", warm)


def prediction(label_environment: Path | None = None) -> list[Comparison]:
    with TemporaryDirectory() as scratch, redirect_stdout(StringIO()):
        bundle = train_briefly(home := Path(scratch))
        comparisons = folders(home, bundle)
        if label_environment:
            comparisons.append(label_request(home, bundle, label_environment.resolve()))
    helping = seconds(lambda: subprocess.run([CLI, "--help"], check=True, capture_output=True))
    return [*comparisons, Comparison("`monai-shapes --help`", helping)]


if __name__ == "__main__":
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--label_environment", type=Path, help="made by `monai-shapes install-label`")
    # A bundle's code is also called `scripts`.
    del sys.modules["scripts"]
    print_table(prediction(arguments.parse_args().label_environment))
