"""The one way from a native image to native masks: for scoring, inference, evaluation and Python."""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations_with_replacement
from pathlib import Path
from typing import Any, Protocol, TypeVar

import numpy as np
import pandas as pd

from ..data.formats.reading import read_scan, scan_of_array
from ..data.formats.scan import Scan
from ..data.formats.slicing import Frames, typical_slice
from ..data.plan import Plan
from ..data.store import thread_count
from ..errors import InputError
from ..metrics.sizes import Sizes, object_table
from .spacing import SpacingOf, given_spacing, with_given_spacing
from .tiles import blend_tiles
from .trust.appearance import appearance_of
from .trust.calibration import Calibration
from .trust.expected_dice import confidence_in

Item = TypeVar("Item")
Result = TypeVar("Result")


class Engine(Protocol):
    """Runs one or more networks on views `(B, C, H, W)`, of bytes or in [0, 1]."""

    def __call__(self, views: np.ndarray) -> np.ndarray:
        """Each network's probabilities, `(networks, B, S, H, W)`."""

    def contours(self, views: np.ndarray) -> np.ndarray:
        """`(B, S, P, 2)`: x and y, in fractions of the width and height."""


@dataclass(frozen=True)
class Votes:
    """What the networks make of one view."""

    probabilities: np.ndarray  # their mean, (S, H, W) or (S, slices, H, W)
    overlaps: np.ndarray  # the pixels that each pair of them marks, (S, networks, networks)
    contours: np.ndarray | None = None  # (S, P, 2) or (S, slices, P, 2)


@dataclass(frozen=True, repr=False)
class Prediction:
    scan: Scan
    structures: Sequence[str]
    plan: Plan
    calibration: Calibration
    view: np.ndarray
    votes: Votes
    stack: np.ndarray  # the masks, (S, H, W) or (S, Z, H, W)

    @property
    def masks(self) -> dict[str, np.ndarray]:
        """Boolean, at the image's own size."""
        return dict(zip(self.structures, self.stack, strict=True))

    @cached_property
    def probabilities(self) -> dict[str, np.ndarray]:
        """At the image's own size, before any post-processing. Exclusive classes add up to at most 1."""
        return {name: self.probability(index) for index, name in enumerate(self.structures)}

    def probability(self, index: int) -> np.ndarray:
        """One structure's, without the memory that all would take."""
        maps, (shape, spacing, axes) = self.votes.probabilities, self.scan.dimensions
        own = maps[index]
        if self.plan.exclusive:
            own = own / np.maximum(maps.sum(0, np.float32), 1)
        return self.plan.native(own, shape, axes, spacing)

    @cached_property
    def sizes(self) -> Sizes:
        frames = Frames.of_loop(self.scan.stack, self.scan.shape)
        return Sizes(self.masks, self.scan.spacing, axes=self.scan.axes, frames=frames)

    @property
    def measurements(self) -> pd.DataFrame:
        """A row for each structure, and for each frame of a loop, as in measurements.csv."""
        return pd.DataFrame(self.sizes.rows())

    @property
    def objects(self) -> pd.DataFrame:
        """A row for each connected component, as in objects.csv."""
        return object_table(self.sizes.object_rows())

    @cached_property
    def confidence(self) -> dict[str, dict[str, float]]:
        masks = map(self._viewed, self.stack)
        return dict(zip(self.structures, map(confidence_in, masks, self.votes.probabilities), strict=True))

    @cached_property
    def expected_dice(self) -> dict[str, float]:
        """NaN for a model that has no out-of-fold results."""
        models = self.calibration.dice
        return {
            name: models[name](self.confidence[name]).item() if name in models else math.nan
            for name in self.structures
        }

    @cached_property
    def unlike_training(self) -> bool | None:
        """None for a model that does not know what its training images looked like."""
        if not (familiarity := self.calibration.familiarity):
            return None
        view = self.view
        if self.scan.stack:  # A slice through the masks stands for it, as in training.
            slices = self.plan.slicing(*self.scan.dimensions).of_pixels(self.stack.max(axis=0))
            view = self.plan.with_neighbours(view, typical_slice(slices))
        return bool(familiarity.novelty(appearance_of(view)) > 1)

    @property
    def disagreement(self) -> dict[str, float]:
        return dict(zip(self.structures, map(disagreement, self.votes.overlaps), strict=True))

    def _viewed(self, mask: np.ndarray) -> np.ndarray:
        return self.plan.view_of_masks(mask[None], self.scan.spacing, self.scan.axes)[0]


@dataclass(frozen=True, kw_only=True, repr=False)
class Predictor:
    engine: Engine
    plan: Plan
    structures: Sequence[str]
    largest_piece: bool = False
    fill_holes: bool = False
    with_contours: bool = False
    batch_size: int = 8
    spacing_of: SpacingOf = field(default=given_spacing(None))
    calibration: Calibration = field(default_factory=Calibration)

    def predict(self, image: str | os.PathLike | np.ndarray, *, spacing: Any = None) -> Prediction:
        """A file, a DICOM series' folder, or an array `(H, W)` or `(Z, H, W)` with any channels last.

        `spacing` is the mm along each of those axes. One number serves a 2D image.
        """
        if isinstance(image, str | os.PathLike):
            scan = self.read(image)
        else:
            scan = scan_of_array(image, self.plan.image_channels, stack=self.plan.stack)
            scan = with_given_spacing(scan, self.spacing_of)
        scan = scan if spacing is None else scan.with_spacing(spacing)
        view = self.view(scan)
        return self._finish(scan, view, self.votes([view])[0])

    def predict_each(
        self,
        items: Sequence[Item],
        read: Callable[[Item], Scan],
        use: Callable[[Item, Prediction], Result],
    ) -> Iterator[Result | InputError]:
        """For each item in order, what `use` makes of it, or why it failed. Both run in threads."""

        def load(item: Item) -> tuple[Scan, np.ndarray] | InputError:
            try:
                return (scan := read(item)), self.view(scan)
            except InputError as error:
                return error

        def finish(item: Item, loaded: Any, votes: Any) -> Result | InputError:
            try:
                return loaded if votes is None else use(item, self._finish(loaded[0], loaded[1], votes))
            except InputError as error:
                return error

        size = self.batch_size if self.plan.scale is None and not self.plan.stack else 1
        with ThreadPoolExecutor(thread_count()) as pool:
            for start in range(0, len(items), size):
                loaded = list(pool.map(load, batch := items[start : start + size]))
                votes = iter(self.votes([each[1] for each in loaded if isinstance(each, tuple)]))
                yield from pool.map(
                    finish,
                    batch,
                    loaded,
                    [next(votes) if isinstance(each, tuple) else None for each in loaded],
                )

    def read(self, path: str | os.PathLike) -> Scan:
        file = Path(path).expanduser()
        return with_given_spacing(read_scan(file, files=self.plan.channel_files), self.spacing_of, file)

    def view(self, scan: Scan) -> np.ndarray:
        return self.plan.view(scan)

    def votes(self, views: list[np.ndarray]) -> list[Votes]:
        """For each view: an image `(C, H, W)`, or a stack's slices `(C, slices, H, W)`."""
        flat = iter(self._votes_on_images([view for view in views if view.ndim == 3]))
        return [next(flat) if view.ndim == 3 else self._votes_on_slices(view) for view in views]

    def masks(self, probabilities: np.ndarray, scan: Scan) -> np.ndarray:
        return self.plan.masks(
            probabilities, scan, largest_piece=self.largest_piece, fill_holes=self.fill_holes
        )

    def _votes_on_images(self, views: list[np.ndarray]) -> list[Votes]:
        if self.plan.scale is not None or not views:
            return [self._votes_on_tiles(view) for view in views]
        each = self.engine(batch := np.stack(views)).swapaxes(0, 1)
        contours = self.engine.contours(batch) if self.with_contours else [None] * len(views)
        return [
            Votes(_mean(own), _overlaps(own[:, None]), points)
            for own, points in zip(each, contours, strict=True)
        ]

    def _votes_on_slices(self, slices: np.ndarray) -> Votes:
        """The probabilities are most of a large volume's memory, so they are kept in half precision."""
        count, probabilities, overlaps, contours = slices.shape[1], None, [], []
        size = self.batch_size if self.plan.scale is None else 1
        for start in range(0, count, size):
            batch = [self.plan.with_neighbours(slices, index) for index in range(count)[start : start + size]]
            for index, votes in enumerate(self._votes_on_images(batch), start):
                if probabilities is None:
                    structures, *shape = votes.probabilities.shape
                    probabilities = np.empty((structures, count, *shape), np.float16)
                probabilities[:, index] = votes.probabilities
                overlaps.append(votes.overlaps)
                contours += [] if votes.contours is None else [votes.contours]
        assert probabilities is not None
        return Votes(probabilities, np.sum(overlaps, axis=0), np.stack(contours, 1) if contours else None)

    def _votes_on_tiles(self, view: np.ndarray) -> Votes:
        overlaps = []

        def mean(tiles: np.ndarray) -> np.ndarray:
            overlaps.append(_overlaps(each := self.engine(tiles)))
            return _mean(each)

        return Votes(
            blend_tiles(view, self.plan.grid, mean, batch_size=self.batch_size), np.sum(overlaps, axis=0)
        )

    def _finish(self, scan: Scan, view: np.ndarray, votes: Votes) -> Prediction:
        masks = self.masks(votes.probabilities, scan)
        return Prediction(scan, self.structures, self.plan, self.calibration, view, votes, masks)


def disagreement(overlaps: np.ndarray) -> float:
    """1 − the mean Dice between pairs of the networks' masks; NaN for one network."""
    first, second = np.triu_indices(len(overlaps), 1)
    totals = overlaps[first, first] + overlaps[second, second]
    return (
        float(((totals - 2 * overlaps[first, second]) / totals.clip(1)).mean()) if len(totals) else math.nan
    )


def _mean(probabilities: np.ndarray) -> np.ndarray:
    """Over the networks."""
    return probabilities.mean(0) if len(probabilities) > 1 else probabilities[0]


def _overlaps(probabilities: np.ndarray) -> np.ndarray:
    """From `(networks, B, S, H, W)` to `(S, networks, networks)`."""
    marked = np.moveaxis(probabilities > 0.5, 2, 0)
    overlaps = np.empty((len(marked), len(probabilities), len(probabilities)))
    for counts, own in zip(overlaps, marked, strict=True):
        for one, other in combinations_with_replacement(range(len(own)), 2):
            counts[one, other] = counts[other, one] = np.count_nonzero(own[one] & own[other])
    return overlaps
