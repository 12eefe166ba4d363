"""Checking and caching data: Kvasir-SEG beside MONAI's CacheDataset, a second start, and many cases.

python -m scripts.benchmarks.data KVASIR
python -m scripts.benchmarks.data FOLDER --cases 26000    # generates the images there, once
"""

import argparse
import os
import resource
import shutil
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
from PIL import Image

from monai_shapes.data.cache import cached_pixels
from monai_shapes.data.dataset import open_dataset
from monai_shapes.data.folds import assign_folds
from monai_shapes.data.phantoms import draw_phantom
from monai_shapes.data.store import in_threads, thread_count

from .timing import Comparison, peak_gigabytes, print_table, seconds

SIZE = 256
COPY_EVERY = 20  # every twentieth generated image is a cropped copy of the one before


@contextmanager
def empty_cache() -> Iterator[None]:
    with TemporaryDirectory() as folder, patch.dict(os.environ, MONAI_SHAPES_CACHE=folder):
        yield


def start(folder: Path, *, folds: bool) -> str:
    data = open_dataset(folder, size=SIZE)
    cached_pixels(data, SIZE)
    if folds:
        assign_folds(data)
    return data.fingerprint


def kvasir(folder: Path, *, repeats: int = 1) -> list[Comparison]:
    """Both sides use the same number of threads, and find the files in the system's page cache."""
    from monai.data import CacheDataset  # here, so that it does not count in the other benchmark's memory
    from monai.transforms import Compose, LoadImaged, Resized

    def timed(work: Callable[[], object]) -> float:
        return seconds(work, repeats=repeats, warm_up=0)

    def cold(*, folds: bool) -> None:
        with empty_cache():
            start(copy, folds=folds)

    with TemporaryDirectory() as scratch, empty_cache():
        copy = Path(shutil.copytree(folder, Path(scratch, "kvasir"), copy_function=shutil.copyfile))
        cases = open_dataset(copy, size=SIZE).cases
        items = [{"image": case.image, "label": case.masks[0].path} for case in cases]
        keys = ["image", "label"]
        stock = Compose(
            [
                LoadImaged(keys, ensure_channel_first=True),
                Resized(keys, (SIZE, SIZE), mode=["area", "nearest"]),
            ]
        )
        stock(items[0])
        peer = (
            "CacheDataset",
            timed(lambda: CacheDataset(items, stock, num_workers=thread_count(), progress=False)),
        )
        fingerprint = start(copy, folds=True)
        comparisons = [
            Comparison("Check and cache Kvasir-SEG at 256²", timed(lambda: cold(folds=False)), *peer),
            Comparison("The same, and find duplicates and folds", timed(lambda: cold(folds=True)), *peer),
            Comparison("A second start, with folds", timed(lambda: start(copy, folds=True)), *peer),
        ]
        with Image.open(items[0]["label"]) as mask:
            mask.transpose(Image.Transpose.FLIP_LEFT_RIGHT).save(items[0]["label"])
        changed = seconds(lambda: start(copy, folds=True), repeats=1, warm_up=0)
        assert start(copy, folds=True) != fingerprint, "the changed mask went unnoticed"
        return [*comparisons, Comparison("A start after one mask has changed", changed, *peer)]


def generate(folder: Path, cases: int) -> None:
    """Colour JPEG phantoms of about 200 × 280 pixels."""

    def write(index: int) -> None:
        is_copy = index % COPY_EVERY == 1
        image, (mask,) = draw_phantom(np.random.default_rng(index - is_copy), colour=True, scale=2)
        crop = np.s_[4:, :-6] if is_copy else np.s_[:]
        Image.fromarray(image[crop]).save(folder / "images" / f"{index:06d}.jpg", quality=85)
        Image.fromarray(mask[crop]).save(folder / "masks" / f"{index:06d}.png")

    if not folder.exists():
        for part in ("images", "masks"):
            (folder / part).mkdir(parents=True)
        list(in_threads(write, range(cases), "Generating"))


def scale(folder: Path, cases: int, *, size: int = SIZE) -> list[Comparison]:
    """Each step from an empty cache, in a process of its own, with its CPU time and peak memory."""
    generate(folder, cases)
    with empty_cache(), ProcessPoolExecutor(1, max_tasks_per_child=1) as process:
        return process.submit(_steps, folder, size).result()


def _steps(folder: Path, size: int) -> list[Comparison]:
    comparisons = []

    @contextmanager
    def step(name: str) -> Iterator[None]:
        wall, cpu = time.perf_counter(), time.process_time()
        yield
        peak = peak_gigabytes(resource.getrusage(resource.RUSAGE_SELF))
        usage = f"{time.process_time() - cpu:.1f} CPU s, peak {peak:.2f} GB"
        comparisons.append(
            Comparison(f"{len(data.cases)} cases: {name} ({usage})", time.perf_counter() - wall)
        )

    with step("check"):
        data = open_dataset(folder, size=size)
    with step("group"):
        groups = assign_folds(data)["group"]
    with step(f"cache at {size}²"):
        cached_pixels(data, size)
    with step("a second start"):
        again = open_dataset(folder, size=size)
        assign_folds(again), cached_pixels(again, size)
    planted = groups[1::COPY_EVERY]
    found = sum(groups[index - 1] == group for index, group in planted.items())
    others = len(groups) - groups.nunique() - found
    print(f"Grouped {found} of {len(planted)} planted copies, and {others} other images.")
    return comparisons


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--cases", type=int, help="generate this many cases, unless the folder exists")
    parser.add_argument("--size", type=int, default=SIZE, help="the grid for the generated cases")
    parser.add_argument("--repeats", type=int, default=1)
    args = parser.parse_args()
    print_table(
        scale(args.folder, args.cases, size=args.size)
        if args.cases
        else kvasir(args.folder, repeats=args.repeats)
    )


if __name__ == "__main__":
    main()
