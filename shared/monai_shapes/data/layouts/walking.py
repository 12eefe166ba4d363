"""Finding the files in a folder."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ...errors import InputError
from ...files import read_json
from ..formats.reading import image_suffix
from ..formats.series import has_dicom_preamble
from .names import fold_case

CONTACT_SHEET = "contact_sheet.jpg"  # `check` may be told to write it among the images
STRAY_NAMES = ("__macosx", "@eadir", "thumbs.db", "desktop.ini", "dicomdir", "mlruns", CONTACT_SHEET)


def children(folder: Path) -> dict[Path, bool]:
    """Whether each is a folder. Sorted, without hidden ones, the operating system's and our own runs."""
    try:
        with os.scandir(folder) as entries:
            found = {entry.name: _is_folder(entry) for entry in entries}
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror}") from error
    return {
        folder / name: is_folder
        for name, is_folder in sorted(found.items())
        if not (name.startswith(".") or name.lower() in STRAY_NAMES or (is_folder and _is_run(folder / name)))
    }


def files_in(folder: Path) -> list[Path]:
    return [path for path, is_folder in children(folder).items() if not is_folder]


def subfolders(folder: Path) -> dict[str, Path]:
    """By name in lower case."""
    return {fold_case(path.name): path for path, is_folder in children(folder).items() if is_folder}


def find_file(folder: Path, name: str) -> Path | None:
    return next((path for path in files_in(folder) if path.name.lower() == name), None)


def walk(folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """The files in and below a folder. Links are followed, except in a circle."""
    real = folder.resolve()
    for path, is_folder in children(folder).items() if real not in above else ():
        if not is_folder:
            yield path
        elif path.name != "lost+found":
            yield from walk(path, above | {real})


def images_in(folder: Path) -> list[Path]:
    return list(filter(is_image, walk(folder)))


def is_image(path: Path) -> bool:
    if image_suffix(path.name):
        return True
    with suppress(OSError):
        return path.is_file() and has_dicom_preamble(path)
    return False


def _is_folder(entry: os.DirEntry) -> bool:
    with suppress(OSError):  # a circle of links
        return entry.is_dir()
    return False


def _is_run(folder: Path) -> bool:
    with suppress(OSError, ValueError, TypeError):
        if (folder / ".run.lock").exists() and (folder / "settings.json").exists():  # hbsn_signature's
            return True
        return {"bundle", "settings"} <= set(read_json(folder / "run.json"))
    return False
