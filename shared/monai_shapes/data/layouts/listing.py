"""Which files make up a data set, before any of them is decoded."""

import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from ...errors import InputError
from ..formats.dicom import has_dicom_preamble
from ..formats.reading import image_suffix
from ..masks.meaning import Labels

MASK_SUFFIX = re.compile(r"[_\-. ](mask|seg|segmentation|lesion|label|gt)(?P<part>_\d+)?$", re.IGNORECASE)
CONTACT_SHEET = "contact_sheet.jpg"  # `check` may be told to write it among the images
STRAY_NAMES = ("__macosx", "@eadir", "thumbs.db", "desktop.ini", "dicomdir", "mlruns", CONTACT_SHEET)


@dataclass
class Entry:
    """An image and, for each structure, the mask files that are merged. No file means an absent structure."""

    image: Path
    masks: dict[str, list[Path]] = field(default_factory=dict)
    group: str | None = None
    fold: int | None = None
    spacing: tuple[float, float] | None = None
    stratum: str = ""
    part: str | None = None


@dataclass
class Listing:
    """What a layout found in a folder, and the defaults that suit it."""

    layout: str
    root: Path
    entries: list[Entry] = field(default_factory=list)
    labels: Labels | None = None  # the meaning of mask values, where the data set declares it
    channels: int | None = None
    declared_channels: int | None = None
    channel_files: int = 1  # with more, an entry's image is nnU-Net's `_0000` file
    mirror: bool | None = None
    max_rotation: float | None = None
    is_ct: bool = False
    field_of_view: float | None = None  # mm along both sides; masks may then have another resolution
    drawn_as_stored: bool = False
    notes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    passed_over: Counter[str] = field(default_factory=Counter)  # files that are no images, by extension
    _spellings: dict[Path, dict[str, Path]] = field(default_factory=dict)

    def locate(self, text: str) -> Path:
        """The file that a table names. As on Windows, backslashes part folders and letter case is free."""
        path = self.root / text.replace("\\", "/")
        return path if os.path.lexists(path) else self._respelled(path)

    def _respelled(self, path: Path) -> Path:
        if os.path.lexists(path) or path.parent == path:
            return path
        folder = self._respelled(path.parent)
        if folder not in self._spellings:
            inside = children(folder) if os.path.isdir(folder) else []  # noqa: PTH112 (it never raises)
            self._spellings[folder] = {fold_case(child.name): child for child in inside}
        return self._spellings[folder].get(fold_case(path.name), folder / path.name)

    def images_in(self, folder: Path) -> list[Path]:
        """The image files in and below a folder."""
        images = []
        for path in walk(folder):
            if is_image(path):
                images.append(path)
            else:
                self.passed_over[path.suffix.lower() if path.suffix[1:].isalpha() else "other"] += 1
        return images

    def add_masks(self, structure: str, masks: Iterable[Path], key: Callable[[Path], str]) -> None:
        """Give each entry the masks whose key is its image's, with or without a suffix such as `_mask`."""
        by_key = defaultdict(list)
        for entry in self.entries:
            by_key[key(entry.image)].append(entry)
        found = defaultdict(list)
        for mask in masks:
            owners = by_key.get(key(mask)) or by_key.get(MASK_SUFFIX.sub("", key(mask)), [])
            if len(owners) > 1:
                owners = [entry for entry in owners if entry.image.suffix == mask.suffix] or owners
            if len(owners) == 1:
                found[owners[0].image].append(mask)
            elif owners:
                self.problems.append(f"{mask}: its name fits {_names(entry.image for entry in owners)}")
            else:
                self.problems.append(f"{mask}: no image matches this mask")
        for entry in self.entries:
            own = entry.masks[structure] = found[entry.image]
            whole = [mask for mask in own if not _is_part(mask)]
            if not own:
                self.problems.append(
                    f"{entry.image}: it has no mask{f' of {structure}' if structure else ''}"
                )
            elif len(whole) > 1:
                self.problems.append(f"{entry.image}: it has several masks, {_names(whole)}; keep one")


def children(folder: Path) -> list[Path]:
    """A folder's files and folders, sorted, without hidden ones, the operating system's and our own runs."""
    try:
        names = sorted(os.listdir(folder))  # noqa: PTH208
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror}") from error
    paths = [folder / name for name in names if not name.startswith(".") and name.lower() not in STRAY_NAMES]
    return [path for path in paths if not os.path.exists(f"{path}/.run.lock")]  # noqa: PTH110 (never raises)


def subfolders(folder: Path) -> dict[str, Path]:
    """By name in lower case."""
    return {fold_case(path.name): path for path in children(folder) if path.is_dir()}


def find_file(folder: Path, name: str) -> Path | None:
    return next((path for path in children(folder) if path.name.lower() == name), None)


def walk(folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """The files in and below a folder. Links are followed, except in a circle."""
    real = folder.resolve()
    for path in children(folder) if real not in above else []:
        yield from walk(path, above | {real}) if path.is_dir() else [path]


def is_image(path: Path) -> bool:
    if image_suffix(path.name):
        return True
    with suppress(OSError):
        return path.is_file() and has_dicom_preamble(path)
    return False


def stem(path: Path) -> str:
    """A file's name without its image extensions: `JPCLN001.IMG.png` gives `JPCLN001`."""
    name = unicodedata.normalize("NFC", path.name)
    while (suffix := image_suffix(name)) and name[: -len(suffix)].strip("."):
        name = name[: -len(suffix)]
    return name


def fold_case(text: str) -> str:
    return unicodedata.normalize("NFC", text).casefold()


def stem_key(path: Path) -> str:
    return fold_case(stem(path))


def structure_name(text: str) -> str:
    """A name that is safe as a folder and as a metric's key."""
    return re.sub(r"[^\w\-]+", "_", unicodedata.normalize("NFKC", text).casefold()).strip("_-") or "structure"


def case_names(images: Sequence[Path]) -> list[str]:
    """File names without extension. Where they collide, the folders come before, then the extension after."""

    depth = len(Path(os.path.commonpath(images)).parts) if images else 0
    names = [stem(path) for path in images]
    longer: list[Callable[[str, Path], str]] = [
        lambda name, path: "_".join([*path.parent.parts[depth:], name]),
        lambda name, path: f"{name}_{image_suffix(path.name)[1:]}",
    ]
    for lengthen in longer:
        counts = Counter(map(fold_case, names))
        proposed = [
            lengthen(n, p) if counts[fold_case(n)] > 1 else n for n, p in zip(names, images, strict=True)
        ]
        if len(set(map(fold_case, proposed))) > len(counts):
            names = proposed
    taken: set[str] = set()
    for index in sorted(range(len(names)), key=lambda index: str(images[index])):
        while fold_case(names[index]) in taken:
            names[index] += "_"
        taken.add(fold_case(names[index]))
    return names


def _is_part(mask: Path) -> bool:
    suffix = MASK_SUFFIX.search(stem(mask))
    return bool(suffix and suffix["part"])


def _names(paths: Iterable[Path]) -> str:
    return " and ".join(path.name for path in paths)
