"""The whole data set as a plan views it, in two memory-mapped files."""

import shutil
from contextlib import suppress
from dataclasses import asdict, replace
from math import prod
from typing import Literal

import numpy as np
from filelock import FileLock

from ..errors import InputError
from ..files import atomic_path
from .cases import Case, LabelledData
from .formats.reading import pixel_hash
from .formats.scan import Scan
from .formats.slicing import typical_slice
from .inspection import image_inspector
from .plan import Plan, whole_image
from .store import cache_folder, digest, in_threads, make_room, thread_count

IGNORED = 255  # in labels: a pixel that counts in no loss and no score


class Views:
    """Each case's slices and their labels, as uint8. A 2D image has one slice."""

    def __init__(self, data: LabelledData, plan: Plan) -> None:
        self.data, self.plan = data, plan
        self.shapes = [
            (plan.slicing(*case.dimensions).count, *plan.view_shape(*case.dimensions)) for case in data.cases
        ]
        self.starts = np.cumsum([0, *map(prod, self.shapes)])
        self.depths = plan.image_channels, len(data.structures)
        key = digest(data.fingerprint, asdict(plan), [case.dimensions for case in data.cases])
        folder = cache_folder("grids", digest(data.root))
        self.paths = [folder / f"{data.fingerprint}-{key}-{part}.bytes" for part in ("images", "labels")]
        with FileLock(folder / "lock"):
            try:
                self.images, self.labels = self._mapped()
            except (OSError, ValueError):
                self._write()
                self.images, self.labels = self._mapped()

    def __getitem__(self, row: int) -> tuple[np.ndarray, np.ndarray]:
        """The network's input `(C, H, W)` and the labels `(S, H, W)` of a slice through the masks."""
        labels = self.slices(row)[1]
        return self.slice(row, typical_slice((labels == 1).any(0)) if labels.shape[1] > 1 else 0)

    def slice(self, row: int, index: int) -> tuple[np.ndarray, np.ndarray]:
        images, labels = self.slices(row)
        return self.plan.with_neighbours(images, index), labels[:, index]

    def slices(self, row: int) -> tuple[np.ndarray, np.ndarray]:
        """`(C, slices, H, W)` and `(S, slices, H, W)`, which stay on disk until they are used."""
        images, labels = (
            flat[depth * self.starts[row] : depth * self.starts[row + 1]].reshape(depth, *self.shapes[row])
            for flat, depth in zip((self.images, self.labels), self.depths, strict=True)
        )
        return images, labels

    def _mapped(self) -> list[np.ndarray]:
        for path in self.paths:
            path.stat()
            path.touch()  # The files that were used longest ago are removed first.
        lengths = [depth * self.starts[-1] for depth in self.depths]
        # Writing changes this process's copy. Linux refuses such a map if it is larger than the memory.
        mode: Literal["r", "c"] = "r" if self.plan.stack else "c"
        return [np.memmap(path, mode=mode, shape=n) for path, n in zip(self.paths, lengths, strict=True)]

    def _write(self) -> None:
        folder, needed = self.paths[0].parent, sum(self.depths) * self.starts[-1]
        for path in folder.glob("*.bytes"):
            if not path.name.startswith(self.data.fingerprint):
                with suppress(OSError):  # Windows keeps a file that another run has mapped
                    path.unlink()
        make_room(needed)
        if needed > shutil.disk_usage(folder).free:
            raise InputError(
                f"{cache_folder()}: the pixel cache needs {needed / 1e9:.1f} GB, and the disk has less free. "
                "Name another folder in MONAI_SHAPES_CACHE."
            )
        chunk = thread_count() if self.plan.stack else 32
        with (
            atomic_path(self.paths[0]) as partial_images,
            atomic_path(self.paths[1]) as partial_labels,
            partial_images.open("wb") as images,
            partial_labels.open("wb") as labels,
        ):
            for image, label in in_threads(self._view, self.data.cases, "Caching", chunk=chunk):
                images.write(image.data)
                labels.write(label.data)

    def _view(self, case: Case) -> tuple[np.ndarray, np.ndarray]:
        labels = self.data.read_masks(case).view(np.uint8)
        if (ignored := self.data.read_ignored(case)) is not None:
            np.copyto(labels, IGNORED, where=ignored)
        image = self.plan.slices(self._scan(case))
        return image, np.ascontiguousarray(self.plan.view_of_masks(labels, case.spacing, case.facts.axes))

    def _scan(self, case: Case) -> Scan:
        size, plan = self.data.size, self.plan
        is_picture = (
            case.facts.kind == "8-bit" and not case.facts.has_geometry and plan.image_channels in (1, 3)
        )
        if is_picture and not case.facts.stack and plan.scale is None and tuple(plan.grid) == (size, size):
            inspector = image_inspector(size, files=plan.channel_files)  # It spares decoding the file again.
            return Scan(inspector.array(case.image, str(size), case.pixel_hash), source=str(case.image))
        scan = self.data.read_scan(case)
        if pixel_hash(scan.pixels) != case.pixel_hash:
            raise InputError(f"{case.image}: it has changed since the data was checked; start again")
        return replace(scan, spacing=case.spacing)


def cached_pixels(data: LabelledData, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Whole images (N, C, size, size) and labels (N, S, size, size), uint8, in the order of the cases."""
    plan = replace(whole_image(size, data.channels, data.window), channel_files=data.channel_files, kinds=())
    views, shape = Views(data, replace(plan, dicom_rules=True)), (len(data.cases), -1, size, size)
    return views.images.reshape(shape), views.labels.reshape(shape)
