"""From the pixel cache to an augmented batch on the device."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from monai.engines import PrepareBatch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, DistributedSampler

from ..data.cache import cached_pixels
from ..data.dataset import LabelledData
from ..networks.hardware import rank, world_size


def training_rows(splits: pd.DataFrame, fold: int | str) -> list[int]:
    return np.flatnonzero(splits["fold"] != fold).tolist()


def held_out_rows(splits: pd.DataFrame, fold: int | str) -> list[int]:
    return np.flatnonzero(splits["fold"] == fold).tolist()


class GridDataset(Dataset):
    """The cases of `source` at the rows in `data`, as bytes on the training grid."""

    def __init__(self, *, data: Sequence[int], source: LabelledData, image_size: int) -> None:
        self.data = list(data)
        self.images, self.labels = cached_pixels(source, image_size)

    def __len__(self) -> int:
        return len(self.data)

    def __getitem__(self, index: int) -> dict[str, Tensor]:
        row = self.data[index]
        return {"image": torch.tensor(self.images[row]), "label": torch.tensor(self.labels[row])}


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
    return output["pred"] > 0, output["label"]
