"""The whole data set on the training grid, as two memory-mapped arrays."""

import shutil
from contextlib import suppress
from math import prod
from pathlib import Path
from typing import BinaryIO

import numpy as np
from filelock import FileLock

from ..errors import InputError
from ..files import atomic_path
from .cases import Case, LabelledData
from .inspection import image_inspector
from .reading import scale_intensity
from .store import cache_folder, digest, in_threads


def cached_pixels(data: LabelledData, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Images (N, C, size, size) and labels of 0 and 1 (N, S, size, size), uint8, in the order of the cases.

    Writing to them changes this process's copy only.
    """
    folder = cache_folder("grids", digest(data.root))
    key = f"{data.fingerprint}-{digest(size, data.channels, data.window)}"
    paths = folder / f"{key}-images.npy", folder / f"{key}-labels.npy"
    with FileLock(folder / "lock"):
        with suppress(OSError, ValueError, EOFError):
            return _mapped(paths)
        _remove_outdated(folder, data.fingerprint)
        _write(data, size, paths)
        return _mapped(paths)


def _mapped(paths: tuple[Path, Path]) -> tuple[np.ndarray, np.ndarray]:
    return np.load(paths[0], mmap_mode="c"), np.load(paths[1], mmap_mode="c")


def _remove_outdated(folder: Path, fingerprint: str) -> None:
    for path in folder.iterdir():
        if path.suffix == ".npy" and not path.name.startswith(fingerprint):
            with suppress(OSError):  # Windows keeps a file that another run has mapped
                path.unlink()


def _write(data: LabelledData, size: int, paths: tuple[Path, Path]) -> None:
    inspector = image_inspector(size)

    def on_grid(case: Case) -> tuple[np.ndarray, np.ndarray]:
        resized = inspector.array(case.image, str(size), case.pixel_hash)
        image = scale_intensity(resized, channels=data.channels, window=data.window)
        return image, data.read_masks(case, size=size)

    shapes = [(len(data.cases), depth, size, size) for depth in (data.channels, len(data.structures))]
    if (needed := sum(map(prod, shapes))) > shutil.disk_usage(paths[0].parent).free:
        raise InputError(
            f"{cache_folder()}: the pixel cache needs {needed / 1e9:.1f} GB, and the disk has less free. "
            "Name another folder in MONAI_SHAPES_CACHE."
        )
    with (
        atomic_path(paths[0]) as partial_images,
        atomic_path(paths[1]) as partial_labels,
        _array_file(partial_images, shapes[0]) as images,
        _array_file(partial_labels, shapes[1]) as labels,
    ):
        for image, label in in_threads(on_grid, data.cases, "Caching"):
            images.write(image.data)
            labels.write(label.data)


def _array_file(path: Path, shape: tuple[int, ...]) -> BinaryIO:
    """An open .npy file of uint8, to which the rows are appended."""
    file = path.open("wb")
    np.lib.format.write_array_header_1_0(file, {"descr": "|u1", "fortran_order": False, "shape": shape})
    return file
