"""The Predictor that a bundle's `inference.yaml` describes."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from monai.data import Dataset
from monai.inferers import Inferer
from monai.transforms import Compose
from torch import nn

from ..bundle.config import Config, unrespelled
from ..bundle.weights import weight_files
from ..data.formats.scan import Scan
from ..errors import InputError
from ..transforms.native import LabelMapd, LoadScand, NativeMasksd
from .folder import predict_folder
from .predictor import Predictor
from .spacing import given_spacing
from .torch_engine import TorchEngine, load_networks
from .trust.calibration import Calibration
from .writer import PredictionWriter


@dataclass(frozen=True, kw_only=True, repr=False)
class TransformingPredictor(Predictor):
    """For a config to which the user has added transforms."""

    preprocessing: Compose
    postprocessing: Compose

    def view(self, scan: Scan) -> np.ndarray:
        return np.asarray(self.preprocessing({"image": scan})["image"])

    def masks(self, probabilities: np.ndarray, scan: Scan) -> np.ndarray:
        item = {"pred": torch.from_numpy(probabilities), "scan": scan, "plan": self.plan}
        return np.asarray(self.postprocessing(item)["masks"], bool)


@dataclass(kw_only=True)
class FolderEvaluator:
    """The config's `evaluator`. `run` predicts the `dataset`'s files with the bundle's weights."""

    device: str
    dataset: Dataset
    batch_size: int
    network: nn.Module
    bundle_root: Path
    ensemble: bool
    inferer: Inferer
    postprocessing: Compose
    writer: PredictionWriter
    spacing: Any = None

    @cached_property
    def files(self) -> list[Path]:
        return weight_files(Path(self.bundle_root), ensemble=self.ensemble)

    def predictor(self) -> Predictor:
        before, after = self.dataset.transform.flatten().transforms, self.postprocessing.transforms
        if not before or not isinstance(loading := before[0], LoadScand):
            raise InputError(
                "The first transform of `preprocessing` must be LoadScand, which holds the plan."
            )
        if self.writer.save_contours and (loading.plan.scale or not hasattr(self.network, "contours")):
            raise InputError(
                "`save_contours` needs a network that draws one, SPGNet, trained on whole images."
            )
        parts: dict[str, Any] = {
            "engine": TorchEngine(
                load_networks(self.network, self.files, self.device), self.inferer, self.device
            ),
            "plan": loading.plan,
            "structures": self.writer.structures,
            "with_contours": self.writer.save_contours,
            "batch_size": self.batch_size,
            "spacing_of": given_spacing(unrespelled(self.spacing)),
            "calibration": Calibration.read(Path(self.bundle_root)),
        }
        if [type(step) for step in (*before, *after)] == [LoadScand, NativeMasksd, LabelMapd]:
            return Predictor(**parts, **after[0].cleaning)
        return TransformingPredictor(
            **parts, preprocessing=Compose(before), postprocessing=self.postprocessing
        )

    def run(self) -> None:
        predictor, images = (
            self.predictor(),
            {item["case"]: Path(item["image"]) for item in self.dataset.data},
        )
        if not images:
            raise InputError("Name a folder of images, or one image, with `--dataset_dir`.")
        predict_folder(predictor, images, self.writer)


def configured_evaluator(config: Config) -> FolderEvaluator:
    """The bundle's evaluator, with no images of its own to predict."""
    root = config.given("bundle_root") or config.bundle
    return config.updated({"dataset_dir": None, "output_dir": root, "bundle_root": root}).build("evaluator")
