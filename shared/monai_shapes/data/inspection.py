"""Decoding each file once. Its facts and a small copy stay in the cache until the file changes."""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from math import prod
from pathlib import Path
from typing import Any, Generic, TypeVar

import imagecodecs
import numpy as np

from ..errors import InputError
from ..files import atomic_path
from .formats.grids import resize, scale_intensity
from .formats.reading import content_hash, pixel_hash, read_scan, source_files
from .formats.scan import LOOP, Scan
from .formats.slicing import AXIAL, Slicing
from .store import cache_folder, digest

PREVIEW_SIZE = 256
DETACHED_HEADERS = (".mhd", ".nhdr")  # their pixels lie in another file, which can change unseen


@dataclass(frozen=True, slots=True)
class FileFacts:
    pixel_hash: str
    shape: list[int]
    orientation: int
    corners: list | None  # where the corner pixels lie in space, if the file says


@dataclass(frozen=True, slots=True)
class ImageFacts(FileFacts):
    content_hash: str
    samples: int
    has_alpha: bool  # that varies, and so may be one more channel
    has_geometry: bool
    kind: str
    axes: str | None
    is_ct: bool
    spacing: list[float] | None
    patient: str | None = field(repr=False)
    study: str | None = field(repr=False)
    stack: str | None = None


Arrays = dict[str, np.ndarray]
Facts = TypeVar("Facts", bound=FileFacts)


class Inspector(Generic[Facts]):
    """Keeps one record for each file: a line of JSON, then the compressed arrays that it lists."""

    def __init__(
        self, name: str, kind: type[Facts], decode: Callable[[Path], tuple[Facts, Arrays]], files: int = 1
    ):
        self.folder, self.files = cache_folder(name), files
        self.kind: type[Facts] = kind
        self.decode: Callable[[Path], tuple[Facts, Arrays]] = decode

    def facts(self, path: Path) -> Facts:
        record, stamp = self.folder / digest(path), [_stamp(each) for each in source_files(path, self.files)]
        with suppress(OSError, ValueError), record.open("rb") as file:
            known_stamp, known, _ = json.loads(file.readline())
            if known_stamp == stamp and path.suffix.lower() not in DETACHED_HEADERS:
                return self.kind(**known)
        facts, arrays = self.decode(path)
        fields = {name: getattr(facts, name) for name in facts.__dataclass_fields__}
        packed: dict[str, Any] = {
            name: imagecodecs.lz4_encode(np.ascontiguousarray(array).data.cast("B"))  # type: ignore[arg-type]
            for name, array in arrays.items()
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


def image_inspector(size: int | None = None, *, files: int = 1) -> Inspector[ImageFacts]:
    """Its arrays are the grey "preview" and, if a size is given, the resized pixels under that number."""
    return Inspector(f"images-{files}", ImageFacts, lambda path: _inspect_image(path, size, files), files)


def _stamp(path: Path) -> list[int]:
    try:
        status = path.stat()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except ValueError as error:
        raise InputError(f"{path}: this system cannot spell that name ({error})") from error
    # Copying tools restore the modification time, but cannot set the change time.
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino]


def file_facts(pixels: np.ndarray, scan: Scan) -> dict[str, Any]:
    geometry = None if scan.stack == LOOP else scan.geometry
    return {
        "pixel_hash": pixel_hash(pixels),
        "shape": list(scan.shape),
        "orientation": scan.orientation,
        "corners": geometry.corners().tolist() if geometry and geometry.placed else None,
    }


def _inspect_image(path: Path, size: int | None, files: int) -> tuple[ImageFacts, Arrays]:
    scan = read_scan(path, files=files)
    facts = ImageFacts(
        **file_facts(scan.pixels, scan),
        content_hash=content_hash(scan),
        samples=scan.samples,
        has_alpha=scan.alpha is not None and bool(scan.alpha.min() < scan.alpha.max()),
        has_geometry=scan.geometry is not None,
        kind=scan.kind,
        axes=scan.axes,
        is_ct=scan.is_ct,
        spacing=list(scan.spacing) if scan.spacing else None,
        patient=scan.patient,
        study=scan.study,
        stack=scan.stack,
    )
    if scan.stack:  # Its middle slice stands for it.
        slicing = Slicing.of(scan.shape, scan.spacing, scan.axes, AXIAL)
        scan, size = slicing.shown_scan(scan, slicing.count // 2), None
    preview = resize(scan.pixels, PREVIEW_SIZE)
    arrays = {
        "preview": scale_intensity(
            preview if scan.samples in (1, 3) else preview[..., 0].copy(), channels=1, window=None
        )[0]
    }
    if size:
        arrays[str(size)] = preview if size == PREVIEW_SIZE else resize(scan.pixels, size)
    return facts, arrays
