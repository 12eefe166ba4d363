"""Labelled data once it has been checked."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np

from .formats.reading import read_scan
from .formats.scan import Scan
from .formats.slicing import Frames, Slicing
from .inspection import ImageFacts
from .masks.alignment import turned
from .masks.drawings import Drawing
from .masks.facts import MaskFacts, mask_inspector
from .masks.labels import IGNORE
from .masks.outlines import fill
from .masks.rules import LabelMap, Meaning
from .store import digest


@dataclass(frozen=True)
class MaskFile:
    path: Path
    column: str  # the key of its meaning
    facts: MaskFacts = field(repr=False)
    orientation: int = 1  # lays it on the upright image
    indexed: bool = False  # whether its palette's indices are the values
    drawing: Drawing | None = field(default=None, repr=False)  # if the file is an annotation tool's export
    frame: int | None = None  # if it is the mask of one slice of a stack, from 0

    def values(self, image: ImageFacts) -> np.ndarray:
        if self.drawing:
            return self.drawing.values(image, self.facts.pixel_hash)
        stored = mask_inspector(indexed=self.indexed).array(self.path, "values", self.facts.pixel_hash)
        return turned(stored, self.orientation, dimensions=stored.ndim)


@dataclass(frozen=True)
class Case:
    name: str
    image: Path
    shape: tuple[int, ...]
    spacing: tuple[float, ...] | None  # as a Scan's
    facts: ImageFacts = field(repr=False, compare=False)
    masks: tuple[MaskFile, ...] = field(compare=False)
    links: tuple[str, ...] = field(repr=False)  # cases that share one are one patient's; never write them out
    fold: int | None  # the user's own choice
    stratum: str
    part: str | None = None  # "train", "val" or "test", where the data comes split
    labelled: Frames | None = None  # None if all of it is

    @property
    def pixel_hash(self) -> str:
        return self.facts.pixel_hash

    @property
    def frames(self) -> Frames | None:
        """The slices that are scored and measured in 2D: those of a loop, or of a volume labelled in part."""
        if loop := Frames.of_loop(self.facts.stack, self.shape):
            return replace(loop, indices=self.labelled.indices) if self.labelled else loop
        return self.labelled

    @property
    def dimensions(self) -> tuple[tuple[int, ...], tuple[float, ...] | None, str | None]:
        """The shape, the spacing and the axes, by which a plan slices and scales it."""
        return self.shape, self.spacing, self.facts.axes

    def shown_in(self, plane: str) -> Slicing:
        """For pictures: the slices in which it is labelled, or else as a plan with this plane has them."""
        return Slicing.of(*self.dimensions, plane, axis=self.labelled.axis if self.labelled else None)


@dataclass(frozen=True, eq=False)
class LabelledData:
    name: str
    layout: str
    root: Path
    cases: list[Case] = field(repr=False)  # sorted by name, and without the data's own test part
    meanings: dict[str, Meaning]
    channels: int
    channel_files: int  # how many files make up one image
    is_ct: bool
    mirror: bool
    max_rotation: float  # degrees
    window: tuple[float, float] | None  # the user's, or a wide one for CT; a plan may narrow that
    size: int | None  # of the resized copies that were kept while checking
    notes: list[str]  # what was decided; they name no file
    filled: tuple[str, ...] = ()  # the structures whose outlines are filled
    layered: bool = False  # whether an image's classes are drawn apart, and so may overlap
    test: "LabelledData | None" = None  # the data's own test part, if it has masks
    left_out: dict[str, list[Path]] = field(default_factory=dict, repr=False)  # files not used, by the reason
    # If the patients are guessed from folders or names: other values of `group_by`, and what each says.
    regroupings: dict[str, str] = field(default_factory=dict, repr=False)

    @cached_property
    def structures(self) -> list[str]:
        return [name for meaning in self.meanings.values() for name in meaning.structures]

    @cached_property
    def exclusive(self) -> bool:
        """Whether several structures come from disjoint values of one label map, and so cannot overlap."""
        meaning, *others = (meaning for meaning in self.meanings.values() if meaning.structures)
        if others or self.layered or self.filled or not isinstance(meaning, LabelMap):
            return False
        frames = ([m.frame for m in c.masks if not m.drawing and m.column != IGNORE] for c in self.cases)
        merged = any(len(set(own)) < len(own) for own in frames)
        return len(self.structures) > 1 and meaning.disjoint and not merged

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the case names, the pixels, the masks and their meaning, wherever the files lie."""
        cases = [
            (case.name, case.pixel_hash, [(m.column, m.facts.pixel_hash, m.orientation) for m in case.masks])
            for case in self.cases
        ]
        extras: dict[str, object] = {"filled": self.filled, "test": self.test and self.test.fingerprint}
        extras["labelled"] = [
            (c.name, c.labelled, [m.frame for m in c.masks]) for c in self.cases if c.labelled
        ]
        meanings = [repr(meaning) for meaning in self.meanings.values()]
        return digest(cases, meanings, *(extra for extra in extras.items() if extra[1]))

    def read_scan(self, case: Case) -> Scan:
        return read_scan(case.image, files=self.channel_files)

    def read_masks(self, case: Case) -> np.ndarray:
        """Boolean (structures, *shape), at the image's own size. Ignored pixels are False."""
        masks = self.read_drawn(case, self.structures)
        for name, mask in zip(self.structures, masks, strict=True):
            if name in self.filled:
                for each in drawn_planes(mask, case):
                    each[:] = fill(np.ascontiguousarray(each))[0]
        if (ignored := self.read_ignored(case)) is not None:
            masks &= ~ignored
        return masks

    def read_ignored(self, case: Case) -> np.ndarray | None:
        """The pixels that count in no loss and no score, or None if the case has none."""
        ignored = self.read_drawn(case, [IGNORE])[0] if IGNORE in self.held(case) else None
        if case.labelled:
            ignored = np.zeros(case.shape, bool) if ignored is None else ignored
            slices = np.moveaxis(ignored, case.labelled.axis, 0)
            slices[np.delete(np.arange(len(slices)), case.labelled.indices)] = True
        return ignored

    def read_drawn(self, case: Case, names: Sequence[str]) -> np.ndarray:
        """Boolean (names, *shape) as the files have it, before any filling or ignoring."""
        merged = np.zeros((len(names), *case.shape), bool)
        for mask in case.masks:
            meaning = self.meanings[mask.column]
            if wanted := [name for name in meaning.held(mask.facts) if name in names]:
                values = mask.values(case.facts)
                for name in wanted:
                    target = merged[names.index(name), ... if mask.frame is None else mask.frame]
                    target |= _stretched(meaning.region(name, values, mask.facts), target.shape)
        return merged

    def held(self, case: Case) -> set[str]:
        """The structures, and `ignore`, of which the case's files hold any pixel."""
        return {name for mask in case.masks for name in self.meanings[mask.column].held(mask.facts)}

    def examples(self, count: int) -> list[Case]:
        """For each structure, at most so many of the cases that hold it, at even steps."""
        holders = map(np.flatnonzero, np.array([self.present(case) for case in self.cases]).T)
        rows = {row for own in holders for row in own[:: -(-len(own) // count) or 1]}
        return [self.cases[row] for row in sorted(rows)] or self.cases[:1]

    def present(self, case: Case) -> list[bool]:
        """For each structure, whether the case has any of it."""
        held = self.held(case)
        return [name in held for name in self.structures]


def drawn_planes(mask: np.ndarray, case: Case) -> list[np.ndarray]:
    """Views of a mask in the planes in which it was drawn, without the empty ones of a stack."""
    if mask.ndim == 2:
        return [mask]
    return list(filter(np.any, np.moveaxis(mask, case.labelled.axis if case.labelled else 0, 0)))


def _stretched(mask: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return mask if mask.shape == shape else cv2.resize(mask * np.uint8(255), shape[::-1]) > 127
