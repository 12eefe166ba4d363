"""Decoding each file once. Its facts and a small copy stay in the cache until the file changes."""

import json
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np

from ..errors import InputError
from ..files import atomic_path
from .masks import distinct, filling_values, read_values, sample
from .reading import pixel_hash, read_scan, resize
from .scan import Scan
from .store import cache_folder, digest

PREVIEW_SIZE = 256
EDGE_MARGIN = 0.2  # a value this near to 0 or to the peak, as a share of the peak, may be noise
DETACHED_HEADERS = (".mhd", ".nhdr")  # their pixels lie in another file, which can change unseen


@dataclass(frozen=True, slots=True)
class FileFacts:
    pixel_hash: str
    shape: list[int]
    orientation: int
    corners: list | None  # where the corner pixels lie in space, if the file says


@dataclass(frozen=True, slots=True)
class ImageFacts(FileFacts):
    has_colour: bool
    is_ct: bool
    spacing: list[float] | None
    patient: str | None


@dataclass(frozen=True, slots=True)
class MaskFacts(FileFacts):
    values: list[int]
    filling: list[int]  # the values that fill a region
    corner_values: list[int]
    tint: list[float]
    lossy: bool


Facts = TypeVar("Facts", ImageFacts, MaskFacts)


class Inspector(Generic[Facts]):
    """Keeps one record for each file: a line of JSON, then the preview as a NumPy array."""

    def __init__(self, name: str, kind: type[Facts], decode: Callable[[Path], tuple[Facts, np.ndarray]]):
        self.folder = cache_folder(name)
        self.kind: type[Facts] = kind
        self.decode: Callable[[Path], tuple[Facts, np.ndarray]] = decode

    def facts(self, path: Path) -> Facts:
        record, stamp = self._record(path), _stamp(path)
        with suppress(OSError, ValueError), record.open("rb") as file:
            known_stamp, known = json.loads(file.readline())
            if known_stamp == stamp and path.suffix.lower() not in DETACHED_HEADERS:
                return self.kind(**known)
        facts, preview = self.decode(path)
        fields = {name: getattr(facts, name) for name in facts.__dataclass_fields__}
        with atomic_path(record) as partial, partial.open("wb") as output:
            output.write(json.dumps([stamp, fields]).encode() + b"\n")
            np.save(output, preview)
        return facts

    def preview(self, path: Path, expected_hash: str) -> np.ndarray:
        """The file at PREVIEW_SIZE², as it was when its pixels had this hash."""
        with suppress(OSError, ValueError, EOFError), self._record(path).open("rb") as file:
            if json.loads(file.readline())[1]["pixel_hash"] == expected_hash:
                return np.load(file)
        facts, preview = self.decode(path)
        require_unchanged(path, facts.pixel_hash, expected_hash)
        return preview

    def _record(self, path: Path) -> Path:
        return self.folder / digest(path)


def image_inspector() -> Inspector[ImageFacts]:
    return Inspector("images", ImageFacts, _inspect_image)


def mask_inspector(*, indexed: bool) -> Inspector[MaskFacts]:
    return Inspector("labels" if indexed else "masks", MaskFacts, lambda path: _inspect_mask(path, indexed))


def require_unchanged(path: Path, found_hash: str, expected_hash: str) -> None:
    if found_hash != expected_hash:
        raise InputError(f"{path}: it has changed since the data was checked; start again")


def _stamp(path: Path) -> list[int]:
    try:
        status = os.stat(path)  # noqa: PTH116
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    # Copying tools restore the modification time, but cannot set the change time.
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino]


def _file_facts(pixels: np.ndarray, scan: Scan) -> dict[str, Any]:
    return {
        "pixel_hash": pixel_hash(pixels),
        "shape": list(pixels.shape[:2]),
        "orientation": scan.orientation,
        "corners": scan.geometry.corners().tolist() if scan.geometry and scan.geometry.placed else None,
    }


def _inspect_image(path: Path) -> tuple[ImageFacts, np.ndarray]:
    scan = read_scan(path)
    facts = ImageFacts(
        **_file_facts(scan.pixels, scan),
        has_colour=scan.pixels.ndim == 3,
        is_ct=scan.is_ct,
        spacing=list(scan.spacing) if scan.spacing else None,
        patient=scan.patient,
    )
    return facts, resize(scan.pixels, PREVIEW_SIZE)


def _inspect_mask(path: Path, indexed: bool) -> tuple[MaskFacts, np.ndarray]:
    values, tint, scan = read_values(path, indexed=indexed)
    found = distinct(values)
    if len(found) > 4096:
        raise InputError(f"{path}: it holds {len(found)} different values, so it is not a mask")
    peak = found[-1]
    if len(found) <= 2 or (scan.lossy and not any(abs(v / peak - 0.5) < 0.5 - EDGE_MARGIN for v in found)):
        filling = [peak]
    else:
        filling = filling_values(values, tolerance=peak // 32 if scan.lossy else 0)
    facts = MaskFacts(
        **_file_facts(values, scan),
        values=found,
        filling=filling,
        corner_values=values[[0, 0, -1, -1], [0, -1, 0, -1]].tolist(),
        tint=list(tint),
        lossy=scan.lossy,
    )
    return facts, sample(values, PREVIEW_SIZE)
