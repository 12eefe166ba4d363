"""From the pixel cache to an augmented batch on the device."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from monai.engines import PrepareBatch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, DistributedSampler

from ..data.cache import Views
from ..data.cases import LabelledData
from ..data.plan import Plan, whole_image
from ..data.store import digest
from ..errors import InputError
from ..networks.hardware import rank, world_size
from ..prediction.tiles import padded_to

FOREGROUND_TILES = 0.5  # the share of tiles that are placed on a structure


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

    `image_size` stands in for a plan. With `fixed`, an index always gives the same tile.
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
        self._foreground: dict[int, list[np.ndarray]] = {}

    def __len__(self) -> int:
        return len(self.data) * self.plan.tiles_per_case

    def __getitem__(self, index: int) -> dict[str, Tensor]:
        row = self.data[index % len(self.data)]
        image, label = self.views[row]
        if self.plan.scale is not None:
            box = self._draw_tile(
                row, np.random.default_rng(index if self.fixed else int(torch.randint(2**62, ())))
            )
            image, label = (padded_to(each[box], self.plan.grid) for each in (image, label))
        return {
            "image": torch.tensor(image),
            "label": torch.tensor(label.view(np.int8)),
        }  # IGNORED becomes −1.

    def masks(self) -> np.ndarray:
        """uint8 `(N, S, H, W)` of 0 and 1: each case's labels, or those of one of its tiles."""
        return np.stack([self[index]["label"].numpy() > 0 for index in range(len(self.data))]).view(np.uint8)

    def _draw_tile(self, row: int, random: np.random.Generator) -> tuple[slice, ...]:
        labels, tile = self.views[row][1], np.array(self.plan.grid)
        last = np.maximum(labels.shape[1:] - tile, 0)
        if row not in self._foreground:
            found = (np.flatnonzero(label == 1) for label in labels)
            self._foreground[row] = [each[:: len(each) // 1000 + 1].copy() for each in found if len(each)]
        if (structures := self._foreground[row]) and random.random() < FOREGROUND_TILES:
            point = np.unravel_index(
                random.choice(structures[random.integers(len(structures))]), labels.shape[1:]
            )
            top, left = np.clip(point - random.integers(tile // 8, tile - tile // 8), 0, last)
        else:
            top, left = random.integers(last + 1)
        return np.s_[:, top : top + tile[0], left : left + tile[1]]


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
