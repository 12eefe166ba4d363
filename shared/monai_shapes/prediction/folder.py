"""Masks for a folder of images."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from tqdm import tqdm

from ..bundle.values import unrespelled
from ..bundle.weights import weight_files
from ..data.dataset import find_images
from ..data.plan import Plan
from ..errors import InputError
from ..outputs import OutputFolder
from .predictor import Predictor
from .spacing import given_spacing
from .trust.calibration import Calibration
from .writer import PredictionWriter


@dataclass(kw_only=True)
class Evaluator(ABC):
    """A config's `evaluator`, on either engine. `run` predicts the `dataset`'s files with the bundle."""

    device: str
    dataset: Any
    batch_size: int
    network: Any
    bundle_root: Path
    ensemble: bool
    inferer: Any
    postprocessing: Any
    writer: PredictionWriter
    spacing: Any = None

    @cached_property
    def files(self) -> list[Path]:
        return weight_files(Path(self.bundle_root), ensemble=self.ensemble)

    @abstractmethod
    def predictor(self) -> Predictor: ...

    def run(self) -> None:
        predictor = self.predictor()
        images = {item["case"]: Path(item["image"]) for item in self.dataset.data}
        if not images:
            raise InputError("Name a folder of images, or one image, with `--dataset_dir`.")
        predict_folder(predictor, images, self.writer)

    def parts(self, plan: Plan) -> dict[str, Any]:
        """The Predictor's arguments that depend on neither the engine nor the transforms."""
        return {
            "plan": plan,
            "structures": self.writer.structures,
            "with_contours": self.writer.save_contours,
            "batch_size": self.batch_size,
            "spacing_of": given_spacing(unrespelled(self.spacing)),
            "calibration": Calibration.read(Path(self.bundle_root)),
        }

    def require_contours(self, plan: Plan, network_draws_them: bool) -> None:
        if self.writer.save_contours and (plan.scale or not network_draws_them):
            raise InputError(
                "`save_contours` needs a network that draws one, SPGNet, trained on whole images."
            )


def require_mirroring(flip_averaging: bool, mirror: bool) -> None:
    if flip_averaging and not mirror:
        raise InputError("`flip_averaging` needs a model trained with `mirror`, which is off for this data.")


def image_datalist(
    dataset_dir: Path | None, output_dir: Path, *, channel_files: int = 1, series: bool = False
) -> list[dict[str, Any]]:
    """The images in a folder, without any masks that were predicted into it.

    With `series`, the slices of a DICOM series are one image.
    """
    if dataset_dir is None:
        return []
    written = OutputFolder(Path(output_dir))
    images = find_images(dataset_dir, channel_files=channel_files, series=series)
    return [{"case": case, "image": path} for case, path in images.items() if not written.holds(path)]


def predict_folder(predictor: Predictor, images: dict[str, Path], writer: PredictionWriter) -> None:
    """A bad file does not stop the others; one InputError names them all at the end."""
    images = writer.claim(images, channel_files=predictor.plan.channel_files)
    results = predictor.predict_each(list(images), lambda case: predictor.read(images[case]), writer)
    try:
        progress = tqdm(results, total=len(images), desc="Predicting", unit="image", disable=None)
        failures = sorted(str(result) for result in progress if isinstance(result, InputError))
    finally:
        writer.write_tables()
    print(f"Predicted {len(images) - len(failures)} of {len(images)} images. Review: {writer.review}")
    print(f"Measurements: {writer.measurements}", *writer.remarks(), sep="\n")
    if failures:
        raise InputError("\n  ".join(["These images have no masks:", *failures]))
