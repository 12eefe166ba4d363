"""Large volumes and images: memory and time at two sizes, and the speed beside MONAI's inferers.

python -m scripts.benchmarks.volumes [growth] [training] [speed]
"""

import argparse
import sys
import time
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import nibabel
import numpy as np
import psutil
import torch
from monai import transforms
from monai.inferers import Inferer, SliceInferer, SlidingWindowInferer

import monai_shapes
from monai_shapes.bundle.config import Config
from monai_shapes.prediction.folder import predict_folder
from monai_shapes.prediction.predictor import Predictor
from monai_shapes.prediction.tiles import OVERLAP, SIGMA
from monai_shapes.prediction.writer import PredictionWriter
from tests.commands import CLI

from .timing import Comparison, print_table

SIDE, SLICES, IMAGE_SIDES, COMPARED_SIDE, CASES = 512, (30, 300), (3162, 10_000), 4000, (3, 30)
SMALL_ENCODER = "test_efficientnet"
PATCH = 640


def write_ct(path: Path, slices: int, seed: int = 0, *, mask: Path | None = None) -> Path:
    """A body in air, with an organ that holds a lesion."""
    random = np.random.default_rng(seed)
    y, x = (np.indices((SIDE, SIDE), np.float32) / SIDE - 0.5) * 2
    row, column = random.uniform(-0.15, 0.15, 2)
    body, across = np.where(x**2 + 1.5 * y**2 < 0.8, 0, -1000), np.hypot(y - row, x - column)
    noise = random.normal(0, 12, (SIDE + slices, SIDE)).astype(np.int16)
    voxels, labels = np.empty((slices, SIDE, SIDE), np.int16), np.empty((slices, SIDE, SIDE), np.uint8)
    for index, height in enumerate(np.linspace(-0.6, 0.6, slices)):
        labels[index] = np.digitize(np.hypot(across, height), [0.4, 0.15])
        voxels[index] = body + np.array([0, 90, 200])[labels[index]] + noise[index : index + SIDE]
    for values, file in ((voxels, path), (labels, mask)):
        if file:
            file.parent.mkdir(parents=True, exist_ok=True)
            nibabel.save(nibabel.Nifti1Image(values.T, np.diag([-0.8, -0.8, 1.5, 1])), file)
    return path


def write_fibres(path: Path, side: int, seed: int = 0, *, mask: Path | None = None) -> Path:
    """Thin lines, which the plan keeps in tiles of the image's own pixels."""
    random, labels = np.random.default_rng(seed), np.zeros((side, side), np.uint8)
    for start in random.integers(0, side, (20 * side**2 // PATCH**2, 2)):
        cv2.polylines(labels, [start + random.integers(-40, 40, (4, 2)).cumsum(0)], False, (255,), 1)
    for values, file in (
        (labels // 2 + random.integers(0, 60, labels.shape, np.uint8), path),
        (labels, mask),
    ):
        if file:
            file.parent.mkdir(parents=True, exist_ok=True)
            cv2.imwrite(str(file), values)
    return path


def write_cases(folder: Path, write: Callable, size: int, count: int) -> Path:
    suffix = ".nii.gz" if write is write_ct else ".png"
    for seed in range(count):
        if not (image := folder / "images" / f"patient{seed}{suffix}").exists():
            write(image, size, seed, mask=folder / "masks" / image.name)
    return folder


def measured(home: Path, *arguments: object) -> tuple[float, float]:
    """A command's CPU seconds, and its peak gigabytes apart from mapped files, which the system can drop."""
    with (home / "log").open("w") as log:
        process, peak = psutil.Popen([CLI, *map(str, arguments)], cwd=home, stdout=log, stderr=log), 0
        while process.status() != psutil.STATUS_ZOMBIE:
            memory = process.memory_info()
            peak = max(peak, memory.rss - getattr(memory, "shared", 0))
            time.sleep(0.01)
        spent = sum(process.cpu_times()[:2])
    if process.wait():
        sys.exit((home / "log").read_text())
    return spent, peak / 1e9


def trained(home: Path, write: Callable, encoder: str) -> Path:
    """Long enough for masks of a likely number of objects. SliceInferer knows no neighbours."""
    if not (run := home / f"{write.__name__}_{encoder}").exists():
        data = write_cases(home / write.__name__, write, SLICES[0] if write is write_ct else PATCH, 4)
        options = ["--encoder", encoder, "--pretrained", False, "--fold", "none", "--neighbours", 0]
        schedule = ["--epochs", 30, "--lr", 0.01, "--batch_size", 8]
        measured(home, "train", data, "--output_dir", run, *options, *schedule)
        measured(home, "predict", run, next(data.glob("images/*")), "--output_dir", f"{run}_first")
    return run


def growth(home: Path) -> None:
    print("| `monai-shapes predict` | CPU time | Peak memory |\n|---|---|---|")
    for write, sizes, suffix in ((write_ct, SLICES, ".nii.gz"), (write_fibres, IMAGE_SIDES, ".png")):
        run = trained(home, write, SMALL_ENCODER)
        for size in sizes:
            image = write(home / f"large_{size}{suffix}", size)
            with TemporaryDirectory() as output:
                spent, peak = measured(home, "predict", run, image, "--output_dir", output)
            print(f"| {title(write, size)} | {spent:.1f} s | {peak:.2f} GB |", flush=True)


def training(home: Path) -> None:
    """From an empty cache, with one volume held out."""
    print("| One epoch, with checking, caching and scoring | CPU time | Peak memory |\n|---|---|---|")
    for count in CASES:
        data = write_cases(home / f"volumes_{count}", write_ct, SLICES[1], count)
        options = ["--encoder", SMALL_ENCODER, "--pretrained", False, "--folds", count, "--fold", 0]
        options += ["--split", "random"]  # The generated volumes look alike, and would form one group.
        start = ["--epochs", 1, "--init_from", trained(home, write_ct, SMALL_ENCODER), "--neighbours", 0]
        with TemporaryDirectory() as output:
            spent, peak = measured(home, "train", data, "--output_dir", output, *options, *start)
        print(f"| {count} × {title(write_ct, SLICES[1])} | {spent:.0f} s | {peak:.2f} GB |", flush=True)


def title(write: Callable, size: int) -> str:
    return f"{SIDE} × {SIDE} × {size} CT" if write is write_ct else f"{size:,}² image in tiles"


def ours(predictor: Predictor, image: Path) -> None:
    with TemporaryDirectory() as output, redirect_stdout(StringIO()):
        saving = {"save_probabilities": False, "save_contours": False}
        writer = PredictionWriter(output_dir=output, structures=predictor.structures, **saving)
        predict_folder(predictor, {"case": image}, writer)


def stock_inferer(plan: monai_shapes.Plan) -> Inferer:
    if plan.stack:
        return SliceInferer(spatial_dim=2, roi_size=plan.grid, sw_batch_size=8)
    return SlidingWindowInferer(plan.grid, 8, OVERLAP, mode="gaussian", sigma_scale=SIGMA)


@torch.no_grad()
def stock(network: torch.nn.Module, plan: monai_shapes.Plan, image: Path) -> None:
    """The components of a model-zoo bundle's inference config. Unlike ours, it measures nothing."""
    steps = [transforms.LoadImaged("image", ensure_channel_first=True), transforms.ScaleIntensityd("image")]
    if plan.stack:
        steps[1] = transforms.ScaleIntensityRanged("image", *plan.window, 0, 1, clip=True)
        steps.append(transforms.Resized("image", (*plan.grid, -1), mode="trilinear"))
    item = (before := transforms.Compose(steps))({"image": image})
    item["pred"] = stock_inferer(plan)(item["image"][None], network)[0]
    with TemporaryDirectory() as output:
        saving = {"output_ext": "".join(image.suffixes), "output_dtype": "uint8", "print_log": False}
        after = [
            transforms.Activationsd("pred", sigmoid=True),
            transforms.Invertd("pred", before, orig_keys="image", nearest_interp=False),
            transforms.AsDiscreted("pred", threshold=0.5),
            transforms.SaveImaged("pred", output_dir=output, **saving),
        ]
        transforms.Compose(after)(item)


def speed(home: Path, encoder: str, clock: Callable) -> None:
    """In one warm process: from file to file, and then the slices or tiles alone."""
    comparisons = []
    for write, size, suffix in ((write_ct, SLICES[1], ".nii.gz"), (write_fibres, COMPARED_SIDE, ".png")):
        bundle, image = trained(home, write, encoder) / "bundle", write(home / f"large_{size}{suffix}", size)
        predictor, network = (
            monai_shapes.load(bundle),
            Config.read(bundle / "configs/inference.yaml").build("network_def"),
        )
        network.eval().load_state_dict(torch.load(bundle / "models" / "model.pt", weights_only=True))
        plan, view = predictor.plan, predictor.view(predictor.read(image))
        tensor = torch.from_numpy(np.moveaxis(view, 1, -1) if plan.stack else view)[None] / 255
        peer = type(inferer := stock_inferer(plan)).__name__
        contests = {
            "file to file": (partial(ours, predictor, image), partial(stock, network, plan, image)),
            "inferer alone": (
                partial(predictor.votes, [view]),
                partial(torch.no_grad()(inferer), tensor, network),
            ),
        }
        for name, calls in contests.items():
            times = [timed(call, clock) for call in calls]
            comparisons.append(Comparison(f"{title(write, size)}, {name}", times[0], peer, times[1]))
    print_table(comparisons)


def timed(work: Callable, clock: Callable) -> float:
    start = clock()
    work()
    return clock() - start


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["growth", "training", "speed"])
    parser.add_argument("--encoder", default="efficientnet_b0", help="for the comparison of speed")
    parser.add_argument("--cpu_time", action="store_true", help="compare CPU time, as on a busy machine")
    parser.add_argument("--keep", type=Path, help="a folder that keeps the data and networks for another run")
    args = parser.parse_args()
    with TemporaryDirectory() as scratch:
        (home := (args.keep or Path(scratch)).absolute()).mkdir(exist_ok=True)
        clock = time.process_time if args.cpu_time else time.perf_counter
        parts = {
            "growth": growth,
            "training": training,
            "speed": partial(speed, encoder=args.encoder, clock=clock),
        }
        for part in args.parts:
            parts[part](home)
            print()
