"""What `mlflow.pyfunc.load_model` runs. It travels with each logged model, outside the package."""

import os
import sys
from importlib import import_module
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

PACKAGE = "monai_shapes"

Masks = dict[str, np.ndarray]


class Model:
    def __init__(self, bundle: Path) -> None:
        self.predictor = _package(bundle).load(bundle)

    def predict(self, images: Any, params: Any = None) -> Masks | list[Masks]:
        """A file or an array gives its masks by structure. A list or a column `image` gives a list."""
        if isinstance(images, pd.DataFrame):
            images = images["image"]
        if isinstance(images, str | os.PathLike) or (
            isinstance(images, np.ndarray) and images.ndim in (2, 3)
        ):
            return self.predictor.predict(images).masks
        return [self.predictor.predict(image).masks for image in images]


def _load_pyfunc(path: str) -> Model:
    return Model(Path(path))


def _package(bundle: Path) -> Any:
    """The installed one, or else the bundle's own copy under its name."""
    if not find_spec(PACKAGE):
        spec: Any = spec_from_file_location(PACKAGE, bundle / "scripts" / "__init__.py")
        sys.modules[PACKAGE] = module_from_spec(spec)
        spec.loader.exec_module(sys.modules[PACKAGE])
    return import_module(PACKAGE)
