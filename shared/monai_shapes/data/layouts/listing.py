"""Which files make up a data set, before any of them is decoded."""

import os
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from ..masks.drawings import Drawing
from ..masks.labels import Declared, Labels
from ..opening.questions import Answers
from .names import fold_case
from .walking import children

Source = Path | Drawing
Sources = dict[Path, list[Source]]  # by image


@dataclass
class Entry:
    """An image and, for each structure, the masks that are merged. None means an absent structure."""

    image: Path
    masks: dict[str, list[Source]] = field(default_factory=dict)
    patients: list[str] = field(default_factory=list)  # as the data set states them
    ties: list[str] = field(default_factory=list)  # studies and the like, of which a patient may have several
    fold: int | None = None
    spacing: tuple[float, ...] | None = None
    stratum: str = ""
    part: str | None = None


@dataclass(frozen=True)
class MaskSet:
    """The masks that lie in one folder, and whose names differ from their images' in one way."""

    folder: str = ""
    ending: str = ""


@dataclass
class Listing:
    """What a layout found in a folder, and the defaults that suit it."""

    layout: str
    root: Path
    entries: list[Entry] = field(default_factory=list)
    sets: dict[MaskSet, Sources] = field(default_factory=dict)  # from which the entries' masks are chosen
    unmatched: list[tuple[str, str]] = field(default_factory=list)  # a set's folder, and a problem in it
    answers: Answers = field(default_factory=Answers)  # from dataset.json
    labels: Declared | None = None  # the meaning of mask values, where the data set declares it
    classes: Labels = field(default_factory=dict)  # an export's names for the values
    aliases: Labels = field(default_factory=dict)  # and its own numbers for them
    usual_classes: Labels = field(default_factory=dict)  # the format's, if the masks keep to them
    layered: bool = False  # an image's classes are drawn apart
    published: bool = False  # the names of its files and folders are known to say nothing of patients
    channels: int | None = None
    declared_channels: int | None = None
    channel_files: int = 1  # with more, an entry's image is nnU-Net's `_0000` file
    mirror: bool | None = None
    max_rotation: float | None = None
    is_ct: bool = False
    field_of_view: float | None = None  # mm along both sides; masks may then have another resolution
    drawn_as_stored: bool = False
    may_ask: bool = True  # False where nobody can answer a question
    frames: dict[Path, list[Path]] = field(
        default_factory=dict
    )  # masks of single frames, by their joint name
    notes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    descriptions: set[Path] = field(default_factory=set)  # the tables and exports that were read
    left_out: dict[str, list[Path]] = field(default_factory=lambda: defaultdict(list))  # by the reason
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
            inside = children(folder) if os.path.isdir(folder) else {}  # noqa: PTH112 (it never raises)
            self._spellings[folder] = {_loosely(child.name): child for child in inside}
        return self._spellings[folder].get(_loosely(path.name), folder / path.name)

    def leave_out(self, images: Iterable[Path], reason: str) -> None:
        """`reason` goes on from "3 images"."""
        if unwanted := dict.fromkeys(images):
            self.left_out[f"images {reason}"] += unwanted
            self.entries = [entry for entry in self.entries if entry.image not in unwanted]

    def sources(self) -> list[Source]:
        return [source for entry in self.entries for sources in entry.masks.values() for source in sources]


def _loosely(name: str) -> str:
    return " ".join(fold_case(name).split())
