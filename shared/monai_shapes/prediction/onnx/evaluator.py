"""A bundle's `evaluator` on ONNX Runtime, built from its config without MONAI."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from ...bundle.plain import CustomConfigError, PlainParser
from ...data.plan import Plan, whole_image
from ...data.store import in_threads
from ..folder import Evaluator, image_datalist, require_mirroring
from ..predictor import Predictor
from ..writer import PredictionWriter
from .engine import OnnxEngine
from .models import CONTOURS, Model, NetworkDefinition

NETWORKS = ("PyramidUNet", "HBSNUNet", "SPGNet", "LHMCFNet")
LABEL_MAP = "label map"  # Only MONAI Label uses that transform's result.


@dataclass(kw_only=True)
class OnnxEvaluator(Evaluator):
    def __post_init__(self) -> None:
        match self.dataset.transform, self.postprocessing, self.network:
            case [Plan() as plan], [dict(cleaning), last], NetworkDefinition() if last == LABEL_MAP:
                self.plan, self.cleaning = plan, cleaning
            case _:
                raise CustomConfigError("its config has customised transforms")

    @cached_property
    def models(self) -> list[Model]:
        """One for each file of weights, and then the contours' if they are wanted."""
        model = partial(Model, self.network, (self.plan.channels, *self.plan.grid))
        self.require_contours(self.plan, self.network.name == "SPGNet")
        contours = [model(self.files[0], CONTOURS)] if self.writer.save_contours else []
        return [*map(model, self.files), *contours]

    def is_exported(self) -> bool:
        return all(list(in_threads(Model.is_exported, self.models, "Reading weights")))

    def predictor(self) -> Predictor:
        contours = self.models[-1] if self.writer.save_contours else None
        engine = OnnxEngine(self.models[: len(self.files)], contours, flip_averaging=self.inferer)
        return Predictor(engine=engine, **self.parts(self.plan), **self.cleaning)


def onnx_evaluator(content: Mapping[str, Any], bundle: Path) -> OnnxEvaluator:
    """Each of the standard config's components is replaced by what the Predictor needs to know of it."""
    known: dict[str, Any] = {
        "FolderEvaluator": OnnxEvaluator,
        "Plan": Plan,
        "PredictionWriter": PredictionWriter,
        "image_datalist": image_datalist,
        "bundle_folder": lambda: bundle,
        "default_device": lambda: "cpu",
        "Dataset": lambda data, transform: SimpleNamespace(data=data, transform=transform),
        "Compose": lambda transforms: transforms,
        "LoadScand": _plan,
        "ProbabilityInferer": _flip_averaging,
        "NativeMasksd": _cleaning,
        "LabelMapd": lambda: LABEL_MAP,
    } | {name: partial(_network, name) for name in NETWORKS}
    evaluator = PlainParser(content, known).build("evaluator")
    if not isinstance(evaluator, OnnxEvaluator):
        raise CustomConfigError("its config has a customised `evaluator`")
    return evaluator


def _plan(plan: Plan | None = None, size: int = 160, channels: int = 1, window: Any = None) -> Plan:
    return plan or whole_image(size, channels, window)


def _flip_averaging(flip_averaging: bool = False, mirror: bool = True, plan: Plan | None = None) -> bool:
    require_mirroring(flip_averaging, mirror)
    return flip_averaging


def _cleaning(largest_piece: bool = False, fill_holes: bool = False) -> dict[str, bool]:
    return {"largest_piece": largest_piece, "fill_holes": fill_holes}


def _network(name: str, /, **arguments: Any) -> NetworkDefinition:
    return NetworkDefinition(name, arguments)
