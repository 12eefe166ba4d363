"""From a prompt to a mask: SAM's, corrected by the box, the clicks and what a trained bundle sees."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from threading import Lock
from typing import Any

import cv2
import numpy as np
from scipy.special import logit

from ...data.formats.scan import as_stored
from ...data.plan import picture_of
from ...prediction.predictor import Predictor
from ..images import StudyImage
from .prompt import Prompt
from .sam import SIDE, Sam

GRID = SIDE // 4  # of SAM's logits
CENTRES = (np.stack(np.meshgrid(np.arange(GRID), np.arange(GRID)), axis=-1) + 0.5) / GRID
SOFT_TISSUE = (-160, 240)
ELLIPSE_WEIGHT, BOX_MARGIN, OUTSIDE = 4, 0.01, -4
CLICK_RADIUS, CLICK_MARGIN = 0.02, 2
SUREST = 0.98  # The most that a bundle is believed.


class Recent:
    """The last few results of slow work. One that is ready never waits for one that is not."""

    def __init__(self, kept: int = 32) -> None:
        self.results: OrderedDict[Hashable, Any] = OrderedDict()
        self.kept, self.lock = kept, Lock()

    def get(self, key: Hashable, work: Callable[[], Any]) -> Any:
        if (result := self.results.get(key)) is not None:
            return result
        with self.lock:
            if key not in self.results:
                self.results[key] = work()
            if len(self.results) > self.kept:
                self.results.popitem(last=False)
            return self.results[key]


class Prompter:
    def __init__(self, sam: Sam) -> None:
        self.sam, self.embeddings, self.opinions, self.views = sam, Recent(), Recent(), Recent(4)

    def embedding(self, image: StudyImage, index: int) -> Any:
        window = SOFT_TISSUE if image.scan.is_ct else None
        return self.embeddings.get(
            (image.key, index), lambda: self.sam.embed(picture_of(image.slice(index), SIDE, window))
        )

    def opinion(
        self, image: StudyImage, index: int, predictor: Predictor, version: Hashable
    ) -> dict[str, np.ndarray]:
        """Each structure's probabilities on SAM's grid. None if the bundle slices the volume another way."""
        plan, scan = predictor.plan, image.scan
        if (slicing := plan.slicing(*scan.dimensions)).axis:
            return {}

        def work() -> dict[str, np.ndarray]:
            view = self.views.get((image.key, version), lambda: predictor.view(scan))
            view = plan.with_neighbours(view, slicing.stored_index(index)) if scan.stack else view
            maps = (
                plan.native(own, (GRID, GRID), slicing.axes)
                for own in predictor.votes([view])[0].probabilities
            )
            return dict(zip(predictor.structures, maps, strict=True))

        return self.opinions.get((image.key, index, version), work)

    def mask(self, image: StudyImage, prompt: Prompt, opinions: list[np.ndarray]) -> np.ndarray:
        """Boolean, of the slice as it is stored. `opinions` are those of the structures that may be meant."""
        scan = image.slice(prompt.slice)
        prompt = prompt.upright(scan.orientation)
        candidates, quality = self._candidates(self.embedding(image, prompt.slice), prompt)
        opinions = [each * _reach(prompt) for each in opinions] or [np.zeros((GRID, GRID))]
        agreement = np.array([[_dice(own > 0, each > 0.5) for each in opinions] for own in candidates])
        best, meant = np.unravel_index((quality[:, None] + agreement).argmax(), agreement.shape)
        # A bundle that has seen few labels is often far off, so it counts only where it nearly agrees.
        trust = agreement[best, meant] ** 4
        logits = candidates[best] + trust * logit(opinions[meant].clip(1 - SUREST, SUREST))
        if prompt.box is not None:
            logits = _boxed(logits, prompt)
        logits = _obeying_clicks(logits, prompt).astype(np.float32)
        return as_stored(cv2.resize(logits, scan.shape[::-1]) > 0, scan.orientation)

    def _candidates(self, embedding: Any, prompt: Prompt) -> tuple[np.ndarray, np.ndarray]:
        """One click may mean a part or the whole. After a box, clicks correct the box's own mask."""
        earlier = None
        if prompt.box is not None and len(prompt.points):
            earlier = self.sam.decode(embedding, Prompt(prompt.box))[0][0]
        is_ambiguous = prompt.box is None and len(prompt.points) == 1
        return self.sam.decode(embedding, prompt, several=is_ambiguous, earlier=earlier)


def _dice(one: np.ndarray, other: np.ndarray) -> float:
    return 2 * (one & other).sum() / max(one.sum() + other.sum(), 1)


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
