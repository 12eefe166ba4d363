"""Predicting file to file, after Python has started: beside a stock MONAI pipeline, and with an ensemble."""

import argparse
import shutil
import time
from collections.abc import Iterator
from contextlib import redirect_stdout
from functools import partial
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import torch
from monai import transforms
from monai.data import DataLoader, Dataset
from monai.engines import SupervisedEvaluator
from PIL import Image

from monai_shapes import PyramidUNet
from monai_shapes.commands.predict import predict
from monai_shapes.prediction.onnx import engine

from .bundles import five_fold_bundle
from .timing import Comparison, print_table, seconds

SMALL, USUAL = (140, 100), (560, 400)
FOLDERS = ((SMALL, 100), (USUAL, 100), (SMALL, 10_000))
PEERS_FILES = 1000  # It takes one file at a time, so its time for more is in proportion.


def scans(home: Path, busi: Path, size: tuple[int, int], count: int) -> Path:
    """BUSI's scans of lesions in grey, at one size, repeated as often as it takes."""
    if not (folder := home / f"scans_{size[0]}_{count}").exists():
        folder.mkdir()
        sources = sorted(busi.rglob("[bm]*/*).png"))
        for index in range(count):
            if index < len(sources):
                Image.open(sources[index]).convert("L").resize(size).save(folder / f"{index}.png")
            else:
                shutil.copyfile(folder / f"{index % len(sources)}.png", folder / f"{index}.png")
    return folder


def our_inference(bundle: Path, images: Path, **options: object) -> None:
    with TemporaryDirectory() as output, redirect_stdout(StringIO()):
        predict(bundle, dataset_dir=images, output_dir=output, **options)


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
        with redirect_stdout(StringIO()):
            SupervisedEvaluator("cpu", loader, network, postprocessing=transforms.Compose(after)).run()


def one_network(home: Path, busi: Path) -> Iterator[Comparison]:
    bundle = five_fold_bundle(home, busi, "compact")
    sides = partial(our_inference, bundle, ensemble=False), partial(stock_inference, bundle)
    for side in sides:
        side(scans(home, busi, SMALL, 8))
    for size, count in FOLDERS:
        ours, peer = (
            seconds(partial(side, scans(home, busi, size, n)), repeats=3 if n <= 100 else 1, warm_up=0)
            * count
            / n
            for side, n in zip(sides, (count, min(count, PEERS_FILES)), strict=True)
        )
        yield Comparison(f"{count:,} files of {size[0]} × {size[1]}", ours, "stock pipeline", peer)


def ensemble(home: Path, busi: Path, count: int) -> Comparison:
    """Reading and writing go on while the networks run, so their share is one of CPU time."""
    bundle, images = five_fold_bundle(home, busi, "foundation"), scans(home, busi, USUAL, count)
    inside, run = [], engine.run

    def timed_run(*arguments: object) -> object:
        start = time.thread_time()
        result = run(*arguments)
        inside.append(time.thread_time() - start)
        return result

    start = time.process_time()
    with patch.object(engine, "run", timed_run):
        whole = seconds(partial(our_inference, bundle, images), repeats=1, warm_up=0)
    share = sum(inside) / (time.process_time() - start)
    return Comparison(f"{count:,} files with the default ensemble: {share:.0%} inside the networks", whole)


if __name__ == "__main__":
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("busi", type=Path)
    arguments.add_argument("--home", type=Path, help="a folder that keeps the models and the scans")
    arguments.add_argument("--ensemble_files", type=int, default=1000)
    args = arguments.parse_args()
    with TemporaryDirectory() as scratch:
        places = (args.home or Path(scratch)).absolute(), args.busi.absolute()
        print_table([*one_network(*places), ensemble(*places, args.ensemble_files)])
