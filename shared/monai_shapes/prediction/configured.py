"""The Predictor that a bundle's `inference.yaml` describes."""

import logging
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from monai.transforms import Compose

from ..bundle.checks import refuse_mistakes
from ..bundle.config import Config
from ..bundle.options import InferenceOptions
from ..bundle.plain import CustomConfigError
from ..data.formats.scan import Scan
from ..errors import InputError
from ..transforms.native import LabelMapd, LoadScand, NativeMasksd
from .folder import Evaluator
from .onnx.evaluator import onnx_evaluator
from .onnx.exporting import ExportError, export_models
from .predictor import Predictor
from .torch_engine import TorchEngine, load_networks

logger = logging.getLogger(__name__)

FILES_WORTH_AN_EXPORT = 1000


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


class FolderEvaluator(Evaluator):
    """On PyTorch, with MONAI's components."""

    def predictor(self) -> Predictor:
        before, after = self.dataset.transform.flatten().transforms, self.postprocessing.transforms
        if not before or not isinstance(loading := before[0], LoadScand):
            raise InputError(
                "The first transform of `preprocessing` must be LoadScand, which holds the plan."
            )
        self.require_contours(loading.plan, hasattr(self.network, "contours"))
        engine = TorchEngine(load_networks(self.network, self.files, self.device), self.inferer, self.device)
        parts: dict[str, Any] = self.parts(loading.plan) | {"engine": engine}
        if [type(step) for step in (*before, *after)] == [LoadScand, NativeMasksd, LabelMapd]:
            return Predictor(**parts, **after[0].cleaning)
        return TransformingPredictor(
            **parts, preprocessing=Compose(before), postprocessing=self.postprocessing
        )


def inference_config(bundle: Path, options: dict[str, Any]) -> Config:
    """A segmentation bundle's, with a caller's options, checked."""
    config = Config.read(bundle / "configs" / "inference.yaml").with_options(options)
    if "structures" not in config.content:
        raise InputError(f"{bundle} does not segment images.")
    refuse_mistakes(config, InferenceOptions, also=["engine"])
    return config.updated({"bundle_root": config.given("bundle_root") or config.bundle})


def fastest_evaluator(config: Config) -> Evaluator:
    """On the config's `engine`. `auto` is ONNX Runtime on a CPU, if the export is there or repays itself."""
    engine = config.given("engine") or "auto"
    device = config.given("device") or ("cpu" if engine == "onnx" else config.build("device"))
    if torch.device(device).type != "cpu" and engine == "onnx":
        raise InputError(f"The `onnx` engine runs on the CPU. Leave out `engine` to predict on {device}.")
    if torch.device(device).type == "cpu" and engine != "pytorch":
        try:
            evaluator = onnx_evaluator(config.content, config.bundle)
            if engine == "onnx" or len(evaluator.dataset.data) >= FILES_WORTH_AN_EXPORT:
                export_models(evaluator.models)
            if evaluator.is_exported():
                return evaluator
        except (CustomConfigError, ExportError) as reason:
            level = logging.WARNING if engine == "onnx" else logging.INFO
            logger.log(level, "This bundle predicts with PyTorch, because %s.", reason)
    return config.build("evaluator")


def prepare_onnx(bundle: Path) -> None:
    """Export now, so that the first prediction is fast. If that fails, `predict` will say why."""
    with suppress(CustomConfigError, ExportError, InputError, OSError):
        config = without_images(Config.read(bundle / "configs" / "inference.yaml"))
        export_models(onnx_evaluator(config.content, bundle).models)


def without_images(config: Config) -> Config:
    root = config.given("bundle_root") or config.bundle
    return config.updated({"dataset_dir": None, "output_dir": root, "bundle_root": root})


def configured_evaluator(config: Config) -> FolderEvaluator:
    """The bundle's evaluator on PyTorch, with no images of its own to predict."""
    return without_images(config).build("evaluator")
