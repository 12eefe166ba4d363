"""The plan's way in and way out, as the MONAI transforms that MONAI Label runs."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from monai.transforms import Transform

from ..data.formats.reading import read_scan
from ..data.formats.scan import Scan, as_stored
from ..data.formats.writing import result_geometry
from ..data.plan import Plan, whole_image


class LoadScand(Transform):
    """Replaces the file at `image` by the plan's view of it, in [0, 1], and adds its `scan` and the `plan`.

    `size`, `channels` and `window` stand in for a plan: the whole image, stretched to a square.
    """

    def __init__(
        self,
        *,
        plan: Plan | None = None,
        size: int = 160,
        channels: int = 1,
        window: Sequence[float] | None = None,
    ) -> None:
        self.plan = plan or whole_image(size, channels, window)

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        image = data["image"]
        scan = image if isinstance(image, Scan) else read_scan(image, files=self.plan.channel_files)
        return {
            **data,
            "image": torch.from_numpy(self.plan.view(scan)) / 255,
            "scan": scan,
            "plan": self.plan,
        }


class NativeMasksd(Transform):
    """Turns the probabilities at `pred` into boolean `masks` `(S, ...)` of the scan's size."""

    def __init__(self, *, largest_piece: bool = False, fill_holes: bool = False) -> None:
        self.cleaning = {"largest_piece": largest_piece, "fill_holes": fill_holes}

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        return {
            **data,
            "masks": data["plan"].masks(data["pred"].numpy(force=True), data["scan"], **self.cleaning),
        }


def label_map(masks: np.ndarray) -> np.ndarray:
    """Structure k has the value k, from 1. Where structures overlap, the smaller one is on top."""
    labels = np.zeros(masks.shape[1:], np.uint8)
    for index in sorted(range(len(masks)), key=lambda index: -np.count_nonzero(masks[index])):
        np.copyto(labels, index + 1, where=masks[index])
    return labels


class LabelMapd(Transform):
    """Puts at `pred` the one `label_map` that MONAI Label sends, on the grid that the file stores."""

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        scan, labels = data["scan"], label_map(data["masks"])
        stored, geometry = as_stored(labels, scan.orientation).T, result_geometry(scan)
        if geometry is None:
            return {"result_extension": ".png", **data, "pred": stored}
        return {
            "result_extension": ".nii.gz",
            **data,
            "pred": stored if scan.stack else stored.reshape((*geometry.shape, 1)[:3]),
            "image_meta_dict": {"original_affine": geometry.affine},
        }
