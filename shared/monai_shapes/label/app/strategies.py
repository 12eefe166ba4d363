"""The app's ways to choose the next image."""

import logging
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import islice
from typing import Any

import numpy as np
from monailabel.interfaces.tasks.strategy import Strategy

from ...data.formats.reading import read_scan
from ...data.store import digest
from ...errors import InputError
from ..sampling import appearance, uncertainty, varied_order
from ..served import ServedBundle
from .folder import StudiesFolder

logger = logging.getLogger(__name__)

PATIENCE = 2  # seconds that a request spends on images which the background has not reached yet
FORESEEN = 3
_rank = cache(digest)


@dataclass
class Survey:
    """What is known of the images, by name. None stands for an image that cannot be read."""

    studies: StudiesFolder
    bundles: Sequence[ServedBundle]
    pool_size: int
    offered: list[str] = field(default_factory=list)
    measures: dict[tuple[str, int], Any] = field(default_factory=dict)

    def waiting(self) -> set[str]:
        """The unlabelled images. One that was skipped comes back after all the others."""
        unlabelled = set(self.studies.get_unlabeled_images())
        return unlabelled.difference(self.offered) or unlabelled

    def pool(self) -> list[str]:
        """Those that are compared, in a shuffled order."""
        return sorted(self.waiting(), key=_rank)[: self.pool_size]

    def newest(self) -> ServedBundle | None:
        return max(
            (each for each in self.bundles if each.version), key=lambda each: each.version, default=None
        )

    def known(self, names: Sequence[str], judge: ServedBundle | None) -> dict[str, Any]:
        """The uncertainty of a `judge`, or without one the appearance, of those that are ready in time."""
        deadline, version = time.monotonic() + PATIENCE, judge.version if judge else 0
        for name in names:
            if time.monotonic() < deadline:
                self.measure(name, judge)
        return {name: own for name in names if (own := self.measures.get((name, version))) is not None}

    def measure(self, name: str, judge: ServedBundle | None) -> bool:
        """Returns whether there was anything to do."""
        if (key := (name, judge.version if judge else 0)) in self.measures:
            return False
        try:
            scan = read_scan(self.studies.image_file(name))
            self.measures[key] = uncertainty(judge.predictor(), scan) if judge else appearance(scan)
        except InputError as error:
            logger.warning("%s. It is passed over.", error)
            self.measures[key] = None
        return True


class Choice(Strategy):
    """Answers with an `id`, and with the images that would come `next`."""

    def __init__(self, survey: Survey) -> None:
        super().__init__(self.__doc__)
        self.survey = survey

    def order(self, pool: list[str]) -> Iterator[str]:
        raise NotImplementedError

    def work_ahead(self) -> bool:
        """Measure one more image. Returns whether there was any."""
        return False

    def __call__(self, request: Mapping[str, Any], studies: StudiesFolder) -> dict[str, Any]:
        pool = self.survey.pool()
        if not (names := list(islice(self.order(pool), FORESEEN)) or pool[:FORESEEN]):
            return {}
        if names[0] in self.survey.offered:
            self.survey.offered.clear()
        self.survey.offered.append(names[0])
        return {"id": names[0], "next": names[1:]}


class Random(Choice):
    """Any unlabelled image"""

    def order(self, pool: list[str]) -> Iterator[str]:
        return iter(pool)


class First(Choice):
    """The unlabelled images, by name"""

    def order(self, pool: list[str]) -> Iterator[str]:
        return iter(sorted(self.survey.waiting()))


class Varied(Choice):
    """An image of a common kind that has no label yet"""

    def order(self, pool: list[str]) -> Iterator[str]:
        looks = self.survey.known(pool, None)
        seen = self.survey.known([*self.survey.studies.get_labeled_images(), *self.survey.offered], None)
        names, candidates, labelled = list(looks), np.array([*looks.values()]), np.array([*seen.values()])
        return (names[row] for row in (varied_order(candidates, labelled) if names else ()))

    def work_ahead(self) -> bool:
        names = [*self.survey.pool(), *self.survey.studies.get_labeled_images()]
        return any(self.survey.measure(name, None) for name in names)


class Uncertain(Varied):
    """A varied choice until a model is trained, and then the image that it is least sure of"""

    def order(self, pool: list[str]) -> Iterator[str]:
        if not (judge := self.survey.newest()):
            return super().order(pool)
        doubts = self.survey.known(pool, judge)
        return iter(sorted(doubts, key=lambda name: -doubts[name]))

    def work_ahead(self) -> bool:
        if not (judge := self.survey.newest()):
            return super().work_ahead()
        return any(self.survey.measure(name, judge) for name in self.survey.pool())
