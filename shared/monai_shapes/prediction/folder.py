"""Masks for a folder of images."""

from pathlib import Path
from typing import Any

from tqdm import tqdm

from ..data.dataset import find_images
from ..errors import InputError
from ..outputs import OutputFolder
from .predictor import Predictor
from .writer import PredictionWriter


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
