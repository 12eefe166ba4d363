"""One short training with few labels, scored on clean and on spoiled images at 256²."""

import logging
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn import functional as F

from monai_shapes import ProbabilityInferer, Segmenter, assign_folds, conformal_warp, open_dataset
from monai_shapes.bundle.config import Config
from monai_shapes.data.cache import cached_pixels
from monai_shapes.data.cases import LabelledData
from monai_shapes.data.formats.scan import Scan
from monai_shapes.geometry.pieces import clean_mask
from monai_shapes.metrics.regions import count_pieces_and_holes, crop_together, dice
from monai_shapes.metrics.surfaces import SurfaceDistances
from monai_shapes.prediction.predictor import Predictor
from monai_shapes.prediction.torch_engine import TorchEngine
from monai_shapes.training.batches import held_out_rows
from monai_shapes.training.fold import FoldTraining, without_validation
from monai_shapes.training.recipe import settled

BUNDLES = Path(__file__).parents[2] / "bundles"
SIDE = 256
VIEWS = (0.3, -0.3, 0.3j, -0.3j)  # the α of each test-time warp


@dataclass(frozen=True)
class Trial:
    """The seed, which also picks the labelled cases, is the fold's number."""

    data: Path
    fold: int
    options: Mapping[str, object]

    def scores(self) -> pd.DataFrame:
        """The means over the held-out masks, by condition and output."""
        logging.getLogger("ignite").setLevel(logging.ERROR)
        (data, splits), options = _opened(self.data), dict(self.options)
        config = _config(str(options.pop("bundle", "conformal_unet"))).with_options(options)
        config = settled(config.updated({"data": data, "fold": self.fold, "seed": self.fold}), {})
        parser = without_validation(config).updated({"splits": splits}).parser()
        with TemporaryDirectory() as scratch:
            training = FoldTraining(parser, Path(scratch), title=self.data.name, folds_left=0)
            training.next_save = math.inf
            training.run()
        network, option = training.network.eval(), parser.get_parsed_content
        plain = ProbabilityInferer(flip_averaging=option("flip_averaging"))
        engine = TorchEngine([network], plain, option("device"))
        predictor = Predictor(engine=engine, plan=option("plan"), structures=data.structures, batch_size=64)
        images = engine.images(np.zeros((1, predictor.plan.channels, *predictor.plan.grid), np.uint8))
        readouts = {name: partial(_readout, name) for name in network.readouts(images)}
        tables = []
        for condition in CONDITIONS:
            views = {"warped views": _warped_views, "shifted views": _shifted_views}
            for name, inferer in (
                {"mask": plain} | readouts | (views if condition == "clean" else {})
            ).items():
                chosen = replace(predictor, engine=replace(engine, inferer=inferer))
                tables.append(self._scored(chosen, condition, name))
        return pd.concat(tables).groupby(["condition", "output"], as_index=False).mean()

    def _scored(self, predictor: Predictor, condition: str, output: str) -> pd.DataFrame:
        _, splits = _opened(self.data)
        rows, truths = held_out_rows(splits, self.fold), _pixels(self.data)[1].view(bool)
        read = partial(_spoiled, self.data, condition)
        records = []
        for row, masks in zip(rows, predictor.predict_each(rows, read, lambda _, p: p.stack), strict=True):
            for mask, truth in zip(masks, truths[row], strict=True):
                records.append({"output": output} | (measures := _measures(mask, truth)))
                if output == "mask":
                    is_same = np.array_equal(largest := clean_mask(mask, largest_piece=True), mask)
                    measures = measures if is_same else _measures(largest, truth)
                    records.append({"output": "largest component"} | measures)
        return pd.DataFrame(records).assign(condition=condition)


def occluded(image: np.ndarray, truth: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A plain square, half as wide as the object, hides a part of its outline."""
    outline = np.argwhere(cv2.morphologyEx(truth, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)))
    near = np.abs(np.indices(truth.shape).T - random.choice(outline)).T.max(0) < math.sqrt(truth.sum()) / 4
    return np.where(near, image.mean((1, 2), keepdims=True), image)


CONDITIONS: dict[str, Callable[[np.ndarray, np.ndarray, np.random.Generator], np.ndarray]] = {
    "clean": lambda image, truth, random: image,
    "occluded": occluded,
    "noisy": lambda image, truth, random: image + random.normal(0, 25, image.shape),
    "low contrast": lambda image, truth, random: 0.3 * image + 0.7 * image.mean((1, 2), keepdims=True),
}


@cache
def _config(bundle: str) -> Config:
    return Config.read(BUNDLES / bundle / "configs" / "train.yaml")


@cache
def _opened(folder: Path) -> tuple[LabelledData, pd.DataFrame]:
    return (data := open_dataset(folder)), assign_folds(data)


@cache
def _pixels(folder: Path) -> tuple[np.ndarray, np.ndarray]:
    return cached_pixels(_opened(folder)[0], SIDE)


@cache
def _spoiled(folder: Path, condition: str, row: int) -> Scan:
    """Every trial meets the same spoiled image."""
    (images, labels), random = _pixels(folder), np.random.default_rng(row)
    image = CONDITIONS[condition](images[row], labels[row][row % labels.shape[1]], random)
    return Scan(np.ascontiguousarray(np.moveaxis(image.round().clip(0, 255), 0, -1).squeeze(), np.uint8))


def _measures(mask: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    mask, truth = crop_together(mask, truth)
    return {
        "dice": dice(mask, truth),
        "hd95": SurfaceDistances.between(mask, truth).hd95() if mask.any() else math.hypot(SIDE, SIDE),
        "shape_fault": int(count_pieces_and_holes(mask) != count_pieces_and_holes(truth)),
    }


def _readout(name: str, images: Tensor, network: Segmenter) -> Tensor:
    return network.readouts(images)[name].sigmoid()


def _warped_views(images: Tensor, network: Segmenter) -> Tensor:
    views = [conformal_warp(network(conformal_warp(images, a, 0)).sigmoid(), -a, 0) for a in VIEWS]
    return torch.stack([network(images).sigmoid(), *views]).mean(0)


def _shifted_views(images: Tensor, network: Segmenter) -> Tensor:
    """The control: as many views, each moved by a twentieth of the side."""
    step = images.shape[-1] // 20
    pads = [(step, -step, 0, 0), (-step, step, 0, 0), (0, 0, step, -step), (0, 0, -step, step)]
    views = [F.pad(network(F.pad(images, p)).sigmoid(), [-n for n in p], value=math.nan) for p in pads]
    return torch.stack([network(images).sigmoid(), *views]).nanmean(0)
