"""Decoding each file once. Its facts and a small copy stay in the cache until the file changes."""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any, Generic, TypeVar

import imagecodecs
import numpy as np

from ..errors import InputError
from ..files import atomic_path
from .masks import MAX_CLASSES, distinct, filling_values, is_photograph, read_values
from .reading import pixel_hash, read_scan, resize, scale_intensity
from .scan import Scan
from .store import cache_folder, digest

PREVIEW_SIZE = 256
MAX_VALUES = 4096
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


Arrays = dict[str, np.ndarray]
Facts = TypeVar("Facts", ImageFacts, MaskFacts)


class Inspector(Generic[Facts]):
    """Keeps one record for each file: a line of JSON, then the compressed arrays that it lists."""

    def __init__(self, name: str, kind: type[Facts], decode: Callable[[Path], tuple[Facts, Arrays]]):
        self.folder = cache_folder(name)
        self.kind: type[Facts] = kind
        self.decode: Callable[[Path], tuple[Facts, Arrays]] = decode

    def facts(self, path: Path) -> Facts:
        record, stamp = self.folder / digest(path), _stamp(path)
        with suppress(OSError, ValueError), record.open("rb") as file:
            known_stamp, known, _ = json.loads(file.readline())
            if known_stamp == stamp and path.suffix.lower() not in DETACHED_HEADERS:
                return self.kind(**known)
        facts, arrays = self.decode(path)
        fields = {name: getattr(facts, name) for name in facts.__dataclass_fields__}
        packed: dict[str, Any] = {
            name: imagecodecs.lz4_encode(array.tobytes()) for name, array in arrays.items()
        }
        contents = [(name, array.dtype.str, array.shape, len(packed[name])) for name, array in arrays.items()]
        with atomic_path(record) as partial:
            partial.write_bytes(
                b"".join([json.dumps([stamp, fields, contents]).encode(), b"\n", *packed.values()])
            )
        return facts

    def array(self, path: Path, wanted: str, expected_hash: str) -> np.ndarray:
        """An array of the file whose pixels have this hash: from the record, or else decoded anew."""
        with (
            suppress(OSError, ValueError, imagecodecs.Lz4Error),
            (self.folder / digest(path)).open("rb") as file,
        ):
            _, known, contents = json.loads(file.readline())
            for name, dtype, shape, length in contents if known["pixel_hash"] == expected_hash else []:
                block = file.read(length)
                if name == wanted:
                    unpacked = imagecodecs.lz4_decode(block, out=prod(shape) * np.dtype(dtype).itemsize)
                    return np.frombuffer(unpacked, dtype).reshape(shape)
        facts, arrays = self.decode(path)
        if facts.pixel_hash != expected_hash:
            raise InputError(f"{path}: it has changed since the data was checked; start again")
        return arrays[wanted]


def image_inspector(size: int | None = None) -> Inspector[ImageFacts]:
    """Its arrays are the grey "preview" and, if a size is given, the resized pixels under that number."""
    return Inspector("images", ImageFacts, lambda path: _inspect_image(path, size))


def mask_inspector(*, indexed: bool) -> Inspector[MaskFacts]:
    """Its one array is "values", at the mask's own size."""
    return Inspector("labels" if indexed else "masks", MaskFacts, lambda path: _inspect_mask(path, indexed))


def _stamp(path: Path) -> list[int]:
    try:
        status = path.stat()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except ValueError as error:
        raise InputError(f"{path}: this system cannot spell that name ({error})") from error
    # Copying tools restore the modification time, but cannot set the change time.
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino]


def _file_facts(pixels: np.ndarray, scan: Scan) -> dict[str, Any]:
    return {
        "pixel_hash": pixel_hash(pixels),
        "shape": list(pixels.shape[:2]),
        "orientation": scan.orientation,
        "corners": scan.geometry.corners().tolist() if scan.geometry and scan.geometry.placed else None,
    }


def _inspect_image(path: Path, size: int | None) -> tuple[ImageFacts, Arrays]:
    scan = read_scan(path)
    facts = ImageFacts(
        **_file_facts(scan.pixels, scan),
        has_colour=scan.pixels.ndim == 3,
        is_ct=scan.is_ct,
        spacing=list(scan.spacing) if scan.spacing else None,
        patient=scan.patient,
    )
    preview = resize(scan.pixels, PREVIEW_SIZE)
    arrays = {"preview": scale_intensity(preview, channels=1, window=None)[0]}
    if size:
        arrays[str(size)] = preview if size == PREVIEW_SIZE else resize(scan.pixels, size)
    return facts, arrays


def _inspect_mask(path: Path, indexed: bool) -> tuple[MaskFacts, Arrays]:
    values, tint, scan = read_values(path, indexed=indexed)
    found = distinct(values)
    if len(found) > MAX_CLASSES + 1 and (len(found) > MAX_VALUES or is_photograph(values)):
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
    return facts, {"values": values}
