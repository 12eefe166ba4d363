"""The conformal warp as random, invertible MONAI transforms."""

import re
from collections.abc import Hashable, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
from monai.config import KeysCollection
from monai.data import MetaTensor, get_track_meta
from monai.transforms import InvertibleTransform, MapTransform, RandomizableTransform
from monai.utils import TraceKeys, convert_to_tensor, ensure_tuple_rep
from torch import Tensor

from ..errors import InputError
from ..geometry.conformal import (
    conformal_warp,
    count_samples,
    inverse_parameters,
    sampling_mode,
    warp_together,
)

LARGEST_ALPHA = 0.99
LABEL_KEY = re.compile(r"label|mask|seg|truth|target|(?<![a-z])gt(?![a-z])", re.IGNORECASE)


def require_between(low: float, high: float, **options: float) -> None:
    for name, value in options.items():
        if not (isinstance(value, Real) and low <= value <= high):
            raise InputError(f"{name} must be a number from {low} to {high}, not {value!r}.")


def draw_warps(
    rng: np.random.RandomState, count: int, *, max_alpha: float, max_rotation: float | np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """α evenly over the disc of radius `max_alpha`, and radians evenly within ±`max_rotation` degrees."""
    area, direction, turn = rng.random((3, count))
    return max_alpha * np.sqrt(area) * np.exp(2j * np.pi * direction), np.radians(max_rotation) * (
        2 * turn - 1
    )


class _RandomWarps(RandomizableTransform, InvertibleTransform):
    """Draws a warp for each sample, and records it in the result so that it can be undone."""

    def __init__(self, prob: float, max_alpha: float, max_rotation: float) -> None:
        require_between(0, 1, prob=prob)
        require_between(0, LARGEST_ALPHA, max_alpha=max_alpha)
        require_between(0, 180, max_rotation=max_rotation)
        RandomizableTransform.__init__(self, prob)
        self.max_alpha, self.max_rotation = max_alpha, max_rotation
        self.alpha, self.angle = np.zeros(1, dtype=complex), np.zeros(1)

    def randomize(self, data: int | None = None) -> None:
        """Draw `alpha` and `angle` for `data` samples. Both are 0 for a sample that is left alone."""
        chosen = self.R.random(data or 1) < self.prob
        alpha, angle = draw_warps(
            self.R, len(chosen), max_alpha=self.max_alpha, max_rotation=self.max_rotation
        )
        self.alpha, self.angle, self._do_transform = alpha * chosen, angle * chosen, bool(chosen.any())

    def _warp(self, images: Sequence[Any], modes: Sequence[str | None], *, randomize: bool) -> list[Tensor]:
        plain = [
            image.as_tensor() if isinstance(image, MetaTensor) else convert_to_tensor(image)
            for image in images
        ]
        chosen_modes = [sampling_mode(image, mode) for image, mode in zip(plain, modes, strict=True)]
        if randomize:
            self.randomize(count_samples(plain))
        results = warp_together(plain, self.alpha, self.angle, modes=chosen_modes)
        if not get_track_meta():
            return results
        return [self._recorded(*each) for each in zip(results, images, chosen_modes, strict=True)]

    def _recorded(self, result: Tensor, source: Any, mode: str) -> MetaTensor:
        info = {**self.get_transform_info(), TraceKeys.ORIG_SIZE: result.shape[-2:], TraceKeys.LAZY: False}
        result = _with_metadata(result, source)
        if self.tracing:
            histories = _histories(result)
            warps = np.array([self.alpha.real, self.alpha.imag, self.angle]).T
            for history, own in zip(histories, warps.reshape(len(histories), -1, 3), strict=True):
                history.append({**info, TraceKeys.EXTRA_INFO: {"warps": own.tolist(), "mode": mode}})
        return result

    def _unwarp(self, image: Tensor) -> Tensor:
        if not isinstance(image, MetaTensor) or not all(_histories(image)):
            raise InputError("Only a MetaTensor that this transform returned records a warp to undo.")
        records = [history[-1] for history in _histories(image)]
        for record in records:
            self.check_transforms_match(record)
        real, imag, angle = np.concatenate([record[TraceKeys.EXTRA_INFO]["warps"] for record in records]).T
        mode = records[0][TraceKeys.EXTRA_INFO]["mode"]
        restored = conformal_warp(image.as_tensor(), *inverse_parameters(real + 1j * imag, angle), mode=mode)
        result = _with_metadata(restored, image)
        for history in _histories(result):
            history.pop()
        return result


class RandConformal(_RandomWarps):
    """Warp a 2D image (C, H, W), or each sample of a batch (B, C, H, W), by a random `conformal_warp`.

    Args:
        prob: how often a sample is warped.
        max_alpha: the largest |α|.
        max_rotation: the largest turn either way, in degrees; 180 allows any.
        mode: as for `conformal_warp`.
    """

    def __init__(
        self,
        prob: float = 0.5,
        *,
        max_alpha: float = 0.3,
        max_rotation: float = 180.0,
        mode: str | None = None,
    ) -> None:
        super().__init__(prob, max_alpha, max_rotation)
        self.mode = mode

    def __call__(self, img: Tensor | np.ndarray, mode: str | None = None, randomize: bool = True) -> Tensor:
        """With `randomize=False` the last warp is repeated, for instance on a label."""
        return self._warp([img], [mode or self.mode], randomize=randomize)[0]

    def inverse(self, data: Tensor) -> Tensor:
        return self._unwarp(data)


class RandConformald(_RandomWarps, MapTransform):
    """`RandConformal` for a dictionary: all `keys` move together.

    Args:
        mode: one for all keys, or one for each. Left out, it is `nearest` for integers, booleans and keys
            with label, mask, seg, truth, target or gt in their name, and `bilinear` for the rest.
    """

    def __init__(
        self,
        keys: KeysCollection,
        prob: float = 0.5,
        *,
        max_alpha: float = 0.3,
        max_rotation: float = 180.0,
        mode: str | Sequence[str | None] | None = None,
        allow_missing_keys: bool = False,
    ) -> None:
        MapTransform.__init__(self, keys, allow_missing_keys)
        _RandomWarps.__init__(self, prob, max_alpha, max_rotation)
        self.mode = [
            given or ("nearest" if LABEL_KEY.search(str(key)) else None)
            for key, given in zip(self.keys, ensure_tuple_rep(mode, len(self.keys)), strict=True)
        ]

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        modes = dict(self.key_iterator(data, self.mode))
        if not modes:
            return dict(data)
        results = self._warp([data[key] for key in modes], list(modes.values()), randomize=True)
        return {**data, **dict(zip(modes, results, strict=True))}

    def inverse(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        return {**data, **{key: self._unwarp(data[key]) for key in self.key_iterator(data)}}


def _with_metadata(values: Tensor, source: Any) -> MetaTensor:
    """`values` with the metadata of `source`, and a history that is safe to change."""
    if not isinstance(source, MetaTensor):
        return MetaTensor(values)
    result = values.as_subclass(MetaTensor).copy_meta_from(source)  # skips building defaults to overwrite
    if _is_collated(result):
        result.applied_operations = [
            [] if own == TraceKeys.NONE else list(own) for own in result.applied_operations
        ]
    return result


def _histories(image: MetaTensor) -> list[Any]:
    return image.applied_operations if _is_collated(image) else [image.applied_operations]


def _is_collated(image: MetaTensor) -> bool:
    """Whether it keeps a history for each sample, as a loader's batch does until a transform adds to it."""
    entries = image.applied_operations
    return image.is_batch and len(entries) == len(image) and not any(isinstance(e, dict) for e in entries)
