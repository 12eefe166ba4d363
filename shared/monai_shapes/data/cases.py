"""Labelled data once it has been checked."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np

from .formats.reading import read_scan
from .formats.scan import Scan, upright
from .inspection import ImageFacts
from .masks.facts import MaskFacts, mask_inspector
from .masks.meaning import LabelMap, Meaning
from .store import digest


@dataclass(frozen=True)
class MaskFile:
    path: Path
    column: str  # the key of its meaning
    facts: MaskFacts = field(repr=False)
    orientation: int  # lays it on the upright image


@dataclass(frozen=True)
class Case:
    name: str
    image: Path
    shape: tuple[int, int]
    spacing: tuple[float, float] | None  # mm between rows, mm between columns
    facts: ImageFacts = field(repr=False, compare=False)
    masks: tuple[MaskFile, ...] = field(compare=False)
    patient: str | None = field(repr=False)  # joins cases into a group; never write it out
    fold: int | None  # the user's own choice
    stratum: str
    part: str | None = None  # "train", "val" or "test", where the data comes split

    @property
    def pixel_hash(self) -> str:
        return self.facts.pixel_hash


@dataclass(frozen=True, eq=False)
class LabelledData:
    name: str
    layout: str
    root: Path
    cases: list[Case] = field(repr=False)  # sorted by name
    meanings: dict[str, Meaning]
    indexed: bool  # whether a coloured palette's indices are the mask values
    channels: int
    channel_files: int  # how many files make up one image
    is_ct: bool
    mirror: bool
    max_rotation: float  # degrees
    window: tuple[float, float] | None  # the user's, or a wide one for CT; a plan may narrow that
    size: int | None  # of the resized copies that were kept while checking
    notes: list[str]  # what was decided; they name no file
    test: "LabelledData | None" = None  # the data's own test part, if it has masks

    @cached_property
    def structures(self) -> list[str]:
        return [name for meaning in self.meanings.values() for name in meaning.structures]

    @cached_property
    def exclusive(self) -> bool:
        """Whether the structures come from one label map with disjoint values, and so cannot overlap."""
        meaning, *others = self.meanings.values()
        if others or not isinstance(meaning, LabelMap):
            return False
        values = [value for name in meaning.structures for value in set(meaning.labels[name])]
        return len(meaning.structures) > 1 and len(values) == len(set(values))

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the case names, the pixels and the masks, wherever the files lie."""
        cases = [
            (case.name, case.pixel_hash, [(m.column, m.facts.pixel_hash, m.orientation) for m in case.masks])
            for case in self.cases
        ]
        return digest(cases, [repr(meaning) for meaning in self.meanings.values()])

    def read_scan(self, case: Case) -> Scan:
        return read_scan(case.image, files=self.channel_files)

    def read_masks(self, case: Case) -> np.ndarray:
        """Boolean (structures, H, W) at the image's own size. Ignored pixels are False."""
        shape, inspector = case.shape, mask_inspector(indexed=self.indexed)
        merged = {column: np.zeros((len(m.structures), *shape), bool) for column, m in self.meanings.items()}
        for mask in case.masks:
            values = upright(inspector.array(mask.path, "values", mask.facts.pixel_hash), mask.orientation)
            selected = self.meanings[mask.column].select(values, mask.facts)
            merged[mask.column] |= selected if selected.shape[1:] == shape else _stretched(selected, shape)
        return np.concatenate(list(merged.values()))

    def read_ignored(self, case: Case) -> np.ndarray | None:
        """Boolean (H, W): the pixels that count in no loss and no score. None if the case has none."""
        ignored, inspector = np.zeros(case.shape, bool), mask_inspector(indexed=self.indexed)
        for mask in case.masks:
            meaning = self.meanings[mask.column]
            if isinstance(meaning, LabelMap) and "ignore" in meaning.labels:
                values = inspector.array(mask.path, "values", mask.facts.pixel_hash)
                ignored |= np.isin(upright(values, mask.orientation), meaning.labels["ignore"])
        return ignored if ignored.any() else None

    def present(self, case: Case) -> list[bool]:
        """For each structure, whether the case has any of it."""
        found = {column: np.zeros(len(m.structures), bool) for column, m in self.meanings.items()}
        for mask in case.masks:
            found[mask.column] |= (
                self.meanings[mask.column].select(np.array(mask.facts.values), mask.facts).any(1)
            )
        return np.concatenate(list(found.values())).tolist()


def _stretched(masks: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    return np.stack([cv2.resize(mask * np.uint8(255), shape[::-1]) > 127 for mask in masks])
