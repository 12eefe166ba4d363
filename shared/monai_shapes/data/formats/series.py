"""Telling the DICOM series in a folder apart.

A series goes by its folder's path. One of several is `<folder>/<folder>_series<number>`, which is no file.
"""

import os
import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import pydicom

from ...errors import InputError

DICOM_SUFFIXES = (".dcm", ".dicom", ".ima")
ANNOTATIONS = ("SEG", "RTSTRUCT")
ONE_OF_SEVERAL = re.compile(r".+_series\d+(-\d+)?")
TAGS = [
    *("Modality", "SeriesInstanceUID", "SeriesNumber", "EchoNumbers", "Rows", "Columns", "NumberOfFrames"),
    *("SOPInstanceUID", "ImageOrientationPatient", "ImagePositionPatient"),
    *("TriggerTime", "TemporalPositionIdentifier", "InstanceNumber"),
]
PARALLEL = 0.01  # the most by which the direction cosines of one stack differ


@dataclass(frozen=True)
class Header:
    path: Path
    modality: str
    series: str  # its UID
    instance: str
    number: int
    frames: int
    kind: tuple  # is the same for the slices of one stack
    cosines: tuple[float, ...]  # none unless it is a single slice with a position
    time: tuple[float, ...]


def has_dicom_preamble(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(132)[128:] == b"DICM"


def is_series(path: Path) -> bool:
    return os.path.isdir(path) or bool(ONE_OF_SEVERAL.fullmatch(path.name) and not os.path.lexists(path))  # noqa: PTH112 (it never raises)


def series_files(path: Path) -> list[Path]:
    """The slices of the series with this path, in the order of time."""
    folder = path if path.is_dir() else path.parent
    if path in (found := series_in(folder)):
        return found[path]
    if not found:
        raise InputError(f"{folder}: it holds no DICOM series")
    names = ", ".join(map(str, list(found)[:8]))
    raise InputError(f"{path}: name one of the DICOM series in this folder: {names}")


def series_in(folder: Path) -> dict[Path, list[Path]]:
    """The files of each stack of parallel slices, by its path. A localiser's lone slices are in none."""
    kinds = defaultdict(list)
    for header in headers_in(folder):
        if header.cosines and header.modality not in ANNOTATIONS:
            kinds[header.number, header.series, header.kind].append(header)
    stacks = [stack for kind in sorted(kinds) for stack in _parallel(kinds[kind]) if len(stack) > 1]
    found, numbers = {}, Counter[int]()
    for stack in stacks:
        numbers[number := stack[0].number] += 1
        name = f"{folder.name}_series{number}" + f"-{numbers[number]}" * (numbers[number] > 1)
        ordered = sorted(stack, key=lambda header: header.time)
        found[folder / name if stacks[1:] else folder] = [header.path for header in ordered]
    return found


def headers_in(folder: Path) -> list[Header]:
    """Those of its DICOM files. They are read again only when a file changes."""
    try:
        files = [path for path in sorted(folder.iterdir()) if path.is_file() and path.name[0] != "."]
        return _headers(tuple((path, path.stat().st_ctime_ns) for path in files))
    except OSError as error:
        raise InputError(f"{error.filename}: {error.strerror}") from error


@lru_cache(maxsize=1024)
def _headers(files: tuple[tuple[Path, int], ...]) -> list[Header]:
    return [header_of(p) for p, _ in files if p.suffix.lower() in DICOM_SUFFIXES or has_dicom_preamble(p)]


def header_of(path: Path) -> Header:
    try:
        tags = pydicom.dcmread(path, force=True, stop_before_pixels=True, specific_tags=TAGS)
        frames = int(tags.get("NumberOfFrames") or 1)
        is_slice = tags.get("ImagePositionPatient") and frames == 1
        return Header(
            path,
            modality=str(tags.get("Modality", "")),
            series=str(tags.get("SeriesInstanceUID", "")),
            instance=str(tags.get("SOPInstanceUID", "")),
            frames=frames,
            number=abs(int(tags.get("SeriesNumber") or 0)),
            kind=tuple(str(tags.get(name)) for name in ("EchoNumbers", "Rows", "Columns")),
            cosines=tuple(map(float, tags.get("ImageOrientationPatient") or ())) if is_slice else (),
            time=tuple(float(tags.get(name) or 0) for name in TAGS[-3:]),
        )
    except Exception as error:  # on a damaged file, pydicom raises nearly every kind
        raise InputError(f"{path}: cannot be read: its header is damaged") from error


def _parallel(headers: list[Header]) -> list[list[Header]]:
    stacks: list[list[Header]] = []
    for header in headers:
        alike = (s for s in stacks if np.abs(np.subtract(s[0].cosines, header.cosines)).max() < PARALLEL)
        if stack := next(alike, None):
            stack.append(header)
        else:
            stacks.append([header])
    return stacks
