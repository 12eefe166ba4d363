"""The two ways in which mask values become structures. Their `repr` is part of a run's fingerprint."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .facts import MaskFacts
from .labels import BACKGROUND, IGNORE, Labels, listed

UNNAMED = ""  # the key of masks whose folder or column names no structure
DEFAULT_STRUCTURE = "foreground"


class Meaning:
    @property
    def names(self) -> list[str]:
        """The structures, and `ignore` if there is such a label."""
        raise NotImplementedError

    def region(self, name: str, values: np.ndarray, facts: MaskFacts) -> np.ndarray:
        """Where a file's `values` stand for this name."""
        raise NotImplementedError

    @property
    def structures(self) -> list[str]:
        return [name for name in self.names if name != IGNORE]

    def held(self, facts: MaskFacts) -> list[str]:
        """The names of which a file holds any pixel."""
        values = np.array(facts.values)
        return [name for name in self.names if self.region(name, values, facts).any()]

    def select(self, values: np.ndarray, facts: MaskFacts) -> np.ndarray:
        return np.stack([self.region(name, values, facts) for name in self.structures])


@dataclass(frozen=True)
class Threshold(Meaning):
    """One structure: the pixels above `level`. A file of 0 and 1 needs no threshold."""

    structure: str
    level: int

    @property
    def names(self) -> list[str]:
        return [self.structure]

    def region(self, name: str, values: np.ndarray, facts: MaskFacts) -> np.ndarray:
        return values > (self.level if facts.values[-1] > 1 or facts.lossy else 0)

    def __str__(self) -> str:
        rule = f"above {self.level}, as the masks are noisy or soft-edged" if self.level else "that is not 0"
        return f"{self.structure} is every mask value {rule}."


@dataclass(frozen=True)
class LabelMap(Meaning):
    """Each structure has its own values. In a lossy file, the nearest value counts."""

    labels: Labels

    @property
    def names(self) -> list[str]:
        return [name for name in self.labels if name != BACKGROUND]

    @cached_property
    def known(self) -> list[int]:
        return sorted({0}.union(*self.labels.values()))

    @property
    def disjoint(self) -> bool:
        values = [value for name in self.structures for value in set(self.labels[name])]
        return len(values) == len(set(values))

    def region(self, name: str, values: np.ndarray, facts: MaskFacts) -> np.ndarray:
        found = meant = np.array(facts.values)
        if facts.lossy:
            known = np.array(self.known)
            meant = known[np.searchsorted((known[1:] + known[:-1]) / 2, found)]
        wanted = np.isin(meant, self.labels[name])
        # A comparison for each run of wanted values needs no memory beyond the result's.
        starts, stops = np.flatnonzero(np.diff(wanted, prepend=False, append=False)).reshape(-1, 2).T
        region = np.zeros(values.shape, bool)
        for low, high in zip(found[starts].tolist(), found[stops - 1].tolist(), strict=True):
            region |= values == low if low == high else (values >= low) & (values <= high)
        return region

    def __str__(self) -> str:
        meanings = (f"{name} is {listed(self.labels[name])}" for name in self.names)
        return f"The masks are label maps: {'; '.join(meanings)}."
