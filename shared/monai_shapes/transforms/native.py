"""Between a file's own grid and the network's."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from monai.transforms import Transform

from ..data.formats.reading import read_scan
from ..data.formats.scan import as_stored
from ..data.plan import whole_image
from .cleaning import clean_mask


def at_native_size(probability: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    return cv2.resize(probability, (shape[1], shape[0]), interpolation=cv2.INTER_LINEAR)


def native_masks(probabilities: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """Boolean `(S, *shape)`. The threshold comes after the resizing, so outlines are smooth."""
    return np.stack([at_native_size(probability, shape) > 0.5 for probability in probabilities])


class LoadScand(Transform):
    """Reads the file at `image` as training does. The tensor replaces the path, and `scan` keeps the rest."""

    def __init__(self, *, size: int, channels: int, window: Sequence[float] | None = None) -> None:
        self.size, self.channels, self.window = size, channels, window

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        scan = read_scan(Path(data["image"]))
        grid = whole_image(self.size, self.channels, self.window).view(scan)
        return {**data, "image": torch.from_numpy(grid) / 255, "scan": scan}


class NativeMasksd(Transform):
    """Turns the probabilities at `pred` into boolean `masks` `(S, H, W)` of the scan's size."""

    def __init__(self, *, largest_piece: bool = False, fill_holes: bool = False) -> None:
        self.largest_piece, self.fill_holes = largest_piece, fill_holes

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        masks = native_masks(data["pred"].cpu().numpy(), data["scan"].pixels.shape)
        cleaned = [clean_mask(m, largest_piece=self.largest_piece, fill_holes=self.fill_holes) for m in masks]
        return {**data, "masks": np.stack(cleaned)}


class LabelMapd(Transform):
    """Puts at `pred` the one label map that MONAI Label sends, on the grid that the file stores.

    Structure k has the value k, from 1. Where structures overlap, the smaller one is on top.
    """

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        scan, masks = data["scan"], data["masks"]
        labels = np.zeros(masks.shape[1:], np.uint8)
        for index in sorted(range(len(masks)), key=lambda index: -np.count_nonzero(masks[index])):
            np.copyto(labels, index + 1, where=masks[index])
        stored, geometry = as_stored(labels, scan.orientation).T, scan.geometry
        if geometry is None:
            return {"result_extension": ".png", **data, "pred": stored}
        return {
            "result_extension": ".nii.gz",
            **data,
            "pred": stored.reshape((*geometry.shape, 1)[:3]),
            "image_meta_dict": {"original_affine": geometry.affine},
        }
