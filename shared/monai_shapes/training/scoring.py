"""Predicting held-out cases at native size, saving their masks and scoring them."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from PIL import Image
from torch import Tensor

from ..data.cache import cached_pixels
from ..data.dataset import LabelledData
from ..data.plan import picture_of
from ..files import atomic_path
from ..metrics.scores import score_masks
from ..reports.overlay import overlay
from ..tables import write_table
from ..transforms.native import native_masks
from .batches import held_out_rows

# Probabilities (B, S, H, W) by the name of the table that their scores go into.
Predictor = Callable[[Tensor], dict[str, Tensor]]
MAIN_TABLE = "scores"
BATCH_SIZE = 8
EXAMPLES = 3


@dataclass(frozen=True)
class Scoring:
    """Writes `predictions/` in the run folder, and a fold's score tables and overlays in its own."""

    data: LabelledData
    splits: pd.DataFrame
    run_dir: Path
    image_size: int
    device: str

    def score_fold(self, fold: int, predict: Predictor) -> None:
        rows = held_out_rows(self.splits, fold)
        tables: dict[str, list[dict]] = defaultdict(list)
        with ThreadPoolExecutor(min(torch.get_num_threads(), BATCH_SIZE)) as pool:
            for batch, probabilities in self._predict(rows, predict):
                for scored in pool.map(self._score_case, batch, probabilities):
                    for name, records in scored.items():
                        tables[name] += records
        folder = self.run_dir / f"fold_{fold}"
        for name, records in tables.items():
            write_table(pd.DataFrame(records), folder / f"{name}.csv")
        self._draw_examples(pd.DataFrame(tables[MAIN_TABLE]), folder / "overlays")

    @cached_property
    def _pixels(self) -> np.ndarray:
        return cached_pixels(self.data, self.image_size)[0]

    def images(self, rows: list[int]) -> Tensor:
        return torch.from_numpy(self._pixels[rows]).to(self.device) / 255

    def _predict(self, rows: list[int], predict: Predictor) -> Iterator[tuple[list[int], list[dict]]]:
        for start in range(0, len(rows), BATCH_SIZE):
            batch = rows[start : start + BATCH_SIZE]
            with torch.no_grad():
                predicted = {name: value.cpu().numpy() for name, value in predict(self.images(batch)).items()}
            yield batch, [{name: value[i] for name, value in predicted.items()} for i in range(len(batch))]

    def _score_case(self, row: int, probabilities: dict[str, np.ndarray]) -> dict[str, list[dict]]:
        case = self.data.cases[row]
        truth = self.data.read_masks(case)
        identity = self.splits.iloc[row][["case", "group", "fold"]].to_dict()
        records = {}
        for name, on_grid in probabilities.items():
            masks = native_masks(on_grid, truth.shape[1:])
            if name == MAIN_TABLE:
                for structure, mask in zip(self.data.structures, masks, strict=True):
                    with atomic_path(self._mask_file(structure, case.name)) as partial:
                        Image.fromarray(mask * np.uint8(255)).save(partial, compress_level=1)
            scores = score_masks(masks, truth, spacing=case.spacing, grid_size=self.image_size)
            records[name] = [
                identity | {"structure": structure} | measures
                for structure, measures in zip(self.data.structures, scores, strict=True)
            ]
        return records

    def _mask_file(self, structure: str, case: str) -> Path:
        return self.run_dir / "predictions" / structure / f"{case}.png"

    def _draw_examples(self, scores: pd.DataFrame, folder: Path) -> None:
        """The worst, the median and the best cases."""
        ranked = scores.groupby("case")["dice"].mean().dropna().sort_values(kind="stable").index
        middle = max(0, (len(ranked) - EXAMPLES) // 2)
        chosen = {*ranked[:EXAMPLES], *ranked[middle : middle + EXAMPLES], *ranked[-EXAMPLES:]}
        for case in (case for case in self.data.cases if case.name in chosen):
            image = picture_of(self.data.read_scan(case), 384, self.data.window)
            masks = [np.array(Image.open(self._mask_file(name, case.name))) for name in self.data.structures]
            picture = overlay(image, self.data.read_masks(case), np.stack(masks) > 0)
            with atomic_path(folder / f"{case.name}.jpg") as partial:
                picture.save(partial, quality=85)
