"""The folder of studies. Its files are the truth, and each changes at once or not at all."""

import logging
import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK
from filelock import FileLock
from monailabel.datastore.local import DataModel, LocalDatastore

from ...data.formats.reading import DECODERS, image_suffix, read_scan
from ...data.layouts.monai_label import (
    INDEX,
    STRUCTURES,
    SUBMITTED,
    is_guess,
    monai_label,
    recorded_structures,
    segment_names,
)
from ...errors import InputError
from ...files import atomic_path, write_json, write_text
from ..images import open_image
from ..outlines import read_outlines

logger = logging.getLogger(__name__)

FINAL = SUBMITTED.name


def _require_fitting(label: Path, image: Path) -> None:
    """Otherwise a bad file would replace a good label, and stop the next training."""
    if label.name.endswith(".seg.nrrd"):  # It is cropped, and may have layers.
        return
    try:
        theirs = read_scan(label).shape
    except InputError as error:
        raise InputError(str(error).replace(str(label), f"The label of {image.name}")) from error
    if sorted(theirs) != sorted(ours := open_image(image).scan.shape):
        sizes = [" × ".join(map(str, shape[::-1])) for shape in (theirs, ours)]
        raise InputError(f"The label is {sizes[0]}, and {image.name} is {sizes[1]}. It has not been saved.")


class StudiesFolder(LocalDatastore):
    """MONAI Label's own writes in place, so a kill can cut off a label, or the index that it starts from."""

    def __init__(self, datastore_path: str, **ignored: Any) -> None:
        self.folder = Path(datastore_path)
        self.folder.mkdir(parents=True, exist_ok=True)
        self._lock, self._seen = FileLock(self.folder / ".monai-shapes.lock"), object()
        with self._lock:
            super().__init__(datastore_path, extensions=[f"*{suffix}" for suffix in DECODERS])

    @property
    def structures(self) -> list[str]:
        """In every submitted label, the value k marks the k-th."""
        return recorded_structures(self.folder)

    def add_structures(self, names: Sequence[str]) -> None:
        """Once a label has been submitted, no structure changes its value."""
        with self._lock:
            known = []
            with suppress(InputError):
                if listing := monai_label(self.folder):
                    named = {values[0]: name for name, values in listing.classes.items()}
                    known = [named.get(value, f"label_{value}") for value in range(1, max([0, *named]) + 1)]
            if (structures := list(dict.fromkeys([*known, *names]))) != self.structures:
                write_json(self.folder / STRUCTURES, structures)

    def image_file(self, name: str) -> Path:
        if not (uri := self.get_image_uri(name)):
            raise InputError(f"There is no image named {name!r} in {self.folder}.")
        return Path(uri)

    def status(self) -> dict[str, Any]:
        """Every request asks for it first."""
        self.refresh()
        return super().status()

    def refresh(self) -> None:
        with self._lock:
            folders = [self.folder, *filter(Path.is_dir, (self.folder / "labels").iterdir())]
            if (seen := [list(self._list_files(folder)) for folder in folders]) != self._seen:
                super().refresh()
            self._init_from_datastore_file()
            self._seen = seen

    def save_label(self, image_id: str, label_filename: str, label_tag: str, label_info: dict) -> str:
        if label_tag == FINAL and is_guess(label_info):
            raise InputError(f"The tag {FINAL} is for submitted labels. Save a model's masks under another.")
        with self._lock:
            self.refresh()
            image, label = self.image_file(image_id), Path(label_filename)
            if label.suffix == ".xml":
                labels, names = read_outlines(label, open_image(image).shape[1:])
                drawn = open_image(image).write(labels[None])
                try:
                    return self._store(image_id, drawn, label_tag, names, label_info)
                finally:
                    drawn.unlink()
            if label_tag != FINAL:
                return self._store(image_id, label, label_tag, {}, label_info)
            _require_fitting(label, image)
            return self._store(image_id, label, label_tag, segment_names(label_info), label_info)

    def _store(self, image_id: str, label: Path, tag: str, names: dict[int, str], info: dict) -> str:
        if not (suffix := image_suffix(label.name)):
            raise InputError(f"A label must be an image or ASAP XML, not {label.suffix or 'of no type'}.")
        folder, earlier = Path(self._datastore.label_path(tag)), self._datastore.label(image_id, tag)
        with atomic_path(folder / f"{image_id}{suffix}") as partial:
            shutil.copyfile(label, partial)
            if names and not label.name.endswith(".seg.nrrd"):  # That names its segments itself.
                self._renumber(partial, names)
            with partial.open("rb") as file:
                os.fsync(file.fileno())
        about = info | {"name": f"{image_id}{suffix}"}
        if names:
            about["label_info"] = [{"name": name, "idx": k} for k, name in enumerate(self.structures, 1)]
        self._datastore.objects[image_id].labels[tag] = DataModel(ext=suffix, info=about)
        self._update_datastore_file()
        if earlier and earlier.ext != suffix:
            (folder / f"{image_id}{earlier.ext}").unlink(missing_ok=True)
        return image_id

    def _renumber(self, label: Path, names: dict[int, str]) -> None:
        """A client numbers its segments as they happen to be listed."""
        if all(self.structures[value - 1 : value] == [name] for value, name in names.items()):
            return
        try:
            image = SimpleITK.ReadImage(label)
        except RuntimeError as error:
            raise InputError("The label is truncated, or not of the format that its name says.") from error
        theirs = SimpleITK.GetArrayFromImage(image)
        if unnamed := set(np.unique(theirs).tolist()) - {0, *names}:
            raise InputError(
                f"The label holds the values {sorted(unnamed)}, which `label_info` does not name."
            )
        held = {value: name for value, name in names.items() if (theirs == value).any()}
        write_json(
            self.folder / STRUCTURES, structures := list(dict.fromkeys([*self.structures, *held.values()]))
        )
        ours = np.zeros(theirs.shape, np.uint8)
        for value, name in held.items():
            ours[theirs == value] = structures.index(name) + 1
        renumbered = SimpleITK.GetImageFromArray(ours)
        renumbered.CopyInformation(image)
        SimpleITK.WriteImage(renumbered, label, True)

    def _to_id(self, file: str) -> tuple[str, str]:
        cut = len(file) - len(image_suffix(file))
        return file[:cut], file[cut:]

    def _list_files(self, path: str | Path, patterns: Any = None) -> dict[str, str]:
        names = sorted(os.listdir(path))  # noqa: PTH208 (every request pays for it)
        return {name: name for name in names if image_suffix(name) and not name.startswith(".")}

    def _init_from_datastore_file(self, throw_exception: bool = False) -> None:
        try:
            super()._init_from_datastore_file(throw_exception=True)
        except ValueError:
            logger.warning("%s is damaged, and is made again from the files.", self.folder / INDEX)
            (self.folder / INDEX).replace(self.folder / f"{INDEX}.damaged")

    def _update_datastore_file(self, lock: bool = True) -> None:
        with self._lock:
            write_text(self.folder / INDEX, self._datastore.model_dump_json(indent=2, exclude={"base_path"}))
            self._config_ts = (self.folder / INDEX).stat().st_mtime
