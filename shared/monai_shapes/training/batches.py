"""From the pixel cache to an augmented batch on the device."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from monai.engines import PrepareBatch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, DistributedSampler

from ..data.cache import IGNORED, Views
from ..data.cases import LabelledData
from ..data.plan import Plan, whole_image
from ..data.store import digest
from ..errors import InputError
from ..networks.hardware import rank, world_size
from ..prediction.tiles import padded_to

FOREGROUND_SHARE = 0.5  # of the tiles and slices, that are placed on a structure
SLICES_TO_FIT = 1000


def training_rows(
    splits: pd.DataFrame, fold: int | str, *, cases: int | None = None, seed: int = 0
) -> list[int]:
    """All outside the fold, or as many whole groups as fit in `cases`, in an order that the seed decides."""
    rows = np.flatnonzero(splits["fold"] != fold)
    if cases is None:
        return rows.tolist()
    groups = pd.Series(rows).groupby(splits["group"].to_numpy()[rows]).agg(list)
    if not (smallest := groups.map(len).min()) <= cases <= len(rows):
        raise InputError(f"`train_cases` must be from {smallest} to {len(rows)} in fold {fold}, not {cases}.")
    chosen: list[int] = []
    for _, members in sorted(groups.items(), key=lambda group: digest(seed, group[0])):
        chosen += members if len(chosen) + len(members) <= cases else []
    return sorted(map(int, chosen))


def held_out_rows(splits: pd.DataFrame, fold: int | str) -> list[int]:
    return np.flatnonzero(splits["fold"] == fold).tolist()


class GridDataset(Dataset):
    """The cases of `source` at the rows in `data`, as bytes on the `plan`'s grid: whole, or as random tiles.

    A stack gives random slices, and never an unlabelled one. `image_size` stands in for a plan.
    With `fixed`, an index always gives the same tile and slice.
    """

    def __init__(
        self,
        *,
        data: Sequence[int],
        source: LabelledData,
        plan: Plan | None = None,
        image_size: int = 160,
        fixed: bool = False,
    ) -> None:
        self.data, self.fixed = list(data), fixed
        self.plan = plan or whole_image(image_size, source.channels, source.window)
        self.views = Views(source, self.plan)
        self._places: dict[int, tuple[list[int], list[np.ndarray]]] = {}

    def __len__(self) -> int:
        return len(self.data) * self.plan.tiles_per_case

    def __getitem__(self, index: int) -> dict[str, Tensor]:
        row = self.data[index % len(self.data)]
        image, label = self.views[row] if self._is_whole(row) else self._draw(row, index)
        return {
            "image": torch.tensor(image),
            "label": torch.tensor(label.view(np.int8)),
        }  # IGNORED becomes −1.

    def masks(self) -> np.ndarray:
        """uint8 `(N, S, H, W)` of 0 and 1: each case's labels, or those of a tile or of some slices."""
        count = max(len(self.data), min(len(self), SLICES_TO_FIT) if self.plan.stack else 0)
        return np.stack([self[index]["label"].numpy() > 0 for index in range(count)]).view(np.uint8)

    def _is_whole(self, row: int) -> bool:
        return self.plan.scale is None and self.views.shapes[row][0] == 1

    def _draw(self, row: int, index: int) -> tuple[np.ndarray, np.ndarray]:
        random = np.random.default_rng(index if self.fixed else int(torch.randint(2**62, ())))
        shape, tile, (labelled, structures) = self.views.shapes[row], np.array(self.plan.grid), self._of(row)
        last = np.maximum(shape[1:] - tile, 0)
        if structures and random.random() < FOREGROUND_SHARE:
            depth, *point = np.unravel_index(
                random.choice(structures[random.integers(len(structures))]), shape
            )
            top, left = np.clip(point - random.integers(tile // 8, tile - tile // 8), 0, last)
        else:
            (top, left), depth = random.integers(last + 1), random.choice(labelled)
        image, label = self.views.slice(row, int(depth))
        box = np.s_[:, top : top + tile[0], left : left + tile[1]]
        return padded_to(image[box], self.plan.grid), padded_to(label[box], self.plan.grid)

    def _of(self, row: int) -> tuple[list[int], list[np.ndarray]]:
        """The labelled slices, and some of the pixels of each structure that is present."""
        if row not in self._places:
            labels = self.views.slices(row)[1]
            found = (np.flatnonzero(label == 1) for label in labels)
            self._places[row] = (
                [depth for depth, label in enumerate(labels[0]) if label.min() != IGNORED] or [0],
                [each[:: len(each) // 1000 + 1].copy() for each in found if len(each)],
            )
        return self._places[row]


def shuffled_loader(dataset: GridDataset, *, batch_size: int, seed: int) -> DataLoader:
    """Full batches, shared among the processes, in an order that the seed and the epoch alone decide."""
    sampler: DistributedSampler = DistributedSampler(dataset, world_size(), rank(), seed=1000 * seed)
    return DataLoader(dataset, min(batch_size, len(sampler)), sampler=sampler, drop_last=True)


class GridBatch(PrepareBatch):
    """Moves a batch of bytes to the device, scales it to [0, 1] and transforms it there."""

    def __init__(self, transform: Callable[[dict[str, Tensor]], dict[str, Tensor]] | None = None) -> None:
        self.transform = transform

    def __call__(
        self, batchdata: dict[str, Tensor], device: Any = None, non_blocking: bool = False, **kwargs: Any
    ) -> tuple[Tensor, Tensor]:
        image, label = (batchdata[key].to(device, non_blocking=True) for key in ("image", "label"))
        batch = {"image": image / 255, "label": label.float()}
        if self.transform:
            batch = self.transform(batch)
        return batch["image"], batch["label"]


def masks_and_labels(output: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
    """An evaluator's output, as MONAI's metrics want it."""
    return (output["pred"] > 0) & (output["label"] >= 0), output["label"] > 0
