"""Where the cache keeps a network's exported model. Its name is a digest of all that it was made from."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

import cv2

from ...bundle.export import PACKAGE_FOLDER
from ...data.store import cache_folder, digest
from ...errors import InputError
from ...outputs import file_digest

DEFINING_CODE = ("networks/**/*.py", "geometry/**/*.py", "prediction/onnx/exporting.py")
PROBABILITIES, CONTOURS = "probabilities", "contours"


@dataclass(frozen=True)
class NetworkDefinition:
    name: str  # one of the package's public names
    arguments: Mapping[str, Any]


@dataclass(frozen=True)
class Model:
    """One file of weights in one network, as a function from one view `(1, *shape)` to its `output`."""

    network: NetworkDefinition
    shape: tuple[int, ...]
    weights: Path
    output: str = PROBABILITIES

    @cached_property
    def weights_digest(self) -> str:
        return file_digest(self.weights)

    @cached_property
    def path(self) -> Path:
        key = digest(self.weights_digest, vars(self.network), self.shape, self.output, _surroundings())
        return cache_folder("onnx") / f"{key}.onnx"

    def is_exported(self) -> bool:
        try:
            return self.path.is_file()
        except InputError:  # There is no cache, and PyTorch needs none.
            return False


@cache
def _surroundings() -> str:
    """ONNX Runtime lays a model out for one processor, and a cache may be shared by several machines."""
    code = [file_digest(path) for pattern in DEFINING_CODE for path in sorted(PACKAGE_FOLDER.glob(pattern))]
    return digest(code, version("onnxruntime"), cv2.getCPUFeaturesLine())
