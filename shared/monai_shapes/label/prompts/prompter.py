"""From a prompt to a mask: SAM's, corrected by the box, the clicks and what a trained bundle sees."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from threading import Lock
from typing import Any

import cv2
import numpy as np
from scipy.special import logit

from ...data.formats.reading import pixel_hash
from ...data.formats.scan import Scan
from ...data.plan import picture_of
from ...prediction.predictor import Predictor
from ..images import predicted
from .prompt import Prompt
from .sam import SIDE, Sam

GRID = SIDE // 4  # of SAM's logits
CENTRES = (np.stack(np.meshgrid(np.arange(GRID), np.arange(GRID)), axis=-1) + 0.5) / GRID
SOFT_TISSUE = (-160, 240)
ELLIPSE_WEIGHT, BOX_MARGIN, OUTSIDE = 4, 0.01, -4
CLICK_RADIUS, CLICK_MARGIN = 0.02, 2
SUREST = 0.98  # The most that a bundle is believed.
KEPT = 32


class Recent:
    """The last few results of slow work. One that is ready never waits for one that is not."""

    def __init__(self) -> None:
        self.results: OrderedDict[Hashable, Any] = OrderedDict()
        self.lock = Lock()

    def get(self, key: Hashable, work: Callable[[], Any]) -> Any:
        if (result := self.results.get(key)) is not None:
            return result
        with self.lock:
            if key not in self.results:
                self.results[key] = work()
            if len(self.results) > KEPT:
                self.results.popitem(last=False)
            return self.results[key]


class Prompter:
    def __init__(self, sam: Sam) -> None:
        self.sam, self.embeddings, self.opinions = sam, Recent(), Recent()

    def embedding(self, scan: Scan) -> Any:
        window = SOFT_TISSUE if scan.is_ct else None
        return self.embeddings.get(
            pixel_hash(scan.pixels), lambda: self.sam.embed(picture_of(scan, SIDE, window))
        )

    def opinion(self, scan: Scan, predictor: Predictor, version: Hashable) -> dict[str, np.ndarray]:
        """Each structure's probabilities on SAM's grid."""

        def work() -> dict[str, np.ndarray]:
            maps = predicted(predictor, scan).probabilities
            return {name: cv2.resize(maps[name], (GRID, GRID), interpolation=cv2.INTER_AREA) for name in maps}

        return self.opinions.get((pixel_hash(scan.pixels), version), work)

    def mask(self, scan: Scan, prompt: Prompt, opinions: list[np.ndarray]) -> np.ndarray:
        """Boolean, of the scan's size. `opinions` are the probabilities of the structures that may be meant."""
        candidates, quality = self._candidates(self.embedding(scan), prompt)
        opinions = [each * _reach(prompt) for each in opinions] or [np.zeros((GRID, GRID))]
        agreement = np.array([[_dice(own > 0, each > 0.5) for each in opinions] for own in candidates])
        best, meant = np.unravel_index((quality[:, None] + agreement).argmax(), agreement.shape)
        # A bundle that has seen few labels is often far off, so it counts only where it nearly agrees.
        trust = agreement[best, meant] ** 4
        logits = candidates[best] + trust * logit(opinions[meant].clip(1 - SUREST, SUREST))
        if prompt.box is not None:
            logits = _boxed(logits, prompt)
        logits = _obeying_clicks(logits, prompt).astype(np.float32)
        return cv2.resize(logits, scan.shape[::-1], interpolation=cv2.INTER_LINEAR) > 0

    def _candidates(self, embedding: Any, prompt: Prompt) -> tuple[np.ndarray, np.ndarray]:
        """One click may mean a part or the whole. After a box, clicks correct the box's own mask."""
        earlier = None
        if prompt.box is not None and len(prompt.points):
            earlier = self.sam.decode(embedding, Prompt(prompt.box))[0][0]
        is_ambiguous = prompt.box is None and len(prompt.points) == 1
        return self.sam.decode(embedding, prompt, several=is_ambiguous, earlier=earlier)


def _dice(one: np.ndarray, other: np.ndarray) -> float:
    return 2 * np.count_nonzero(one & other) / max(np.count_nonzero(one) + np.count_nonzero(other), 1)


def _reach(prompt: Prompt) -> np.ndarray:
    """Where the object may lie: in the box, grown to hold the clicks on the object."""
    if prompt.box is None:
        return np.ones((GRID, GRID), bool)
    places = np.vstack([prompt.box, prompt.points[np.array(prompt.inside, bool)]])
    return ((places.min(0) - BOX_MARGIN < CENTRES) & (places.max(0) + BOX_MARGIN > CENTRES)).all(-1)


def _boxed(logits: np.ndarray, prompt: Prompt) -> np.ndarray:
    """Where SAM is unsure, the ellipse in the box decides."""
    assert prompt.box is not None
    low, high = prompt.box
    radius = np.linalg.norm((2 * CENTRES - low - high) / np.maximum(high - low, 2 / GRID), axis=-1)
    logits = logits + ELLIPSE_WEIGHT * (1 - radius).clip(-0.5)
    return np.where(_reach(prompt), logits, np.minimum(logits, OUTSIDE))


def _obeying_clicks(logits: np.ndarray, prompt: Prompt) -> np.ndarray:
    """A click that SAM has overruled gets a bump that is just high enough."""
    for point, inside in zip(prompt.points, prompt.inside, strict=True):
        sign, (column, row) = 1 if inside else -1, (point * GRID).astype(int)
        if (lack := CLICK_MARGIN - sign * logits[row, column]) > 0:
            logits = logits + sign * lack * np.exp(-((CENTRES - point) ** 2).sum(-1) / (2 * CLICK_RADIUS**2))
    return logits
