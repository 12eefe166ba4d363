"""The Predictor's engine on ONNX Runtime."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ...data.store import compute_threads
from ...errors import InputError
from .models import Model

ERRORS_ONLY = 3


def open_session(model: Path | bytes, *, threads: int = 1, optimised_into: Path | None = None) -> Any:
    """A model is optimised once, on its way into the cache."""
    import onnxruntime  # It reads ORT_DISABLE_TELEMETRY now, which the package has set.

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, ERRORS_ONLY
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    if optimised_into:
        options.optimized_model_filepath = str(optimised_into)
    else:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def run(session: Any, image: np.ndarray) -> np.ndarray:
    return session.run(None, {"image": np.ascontiguousarray(image[None])})[0][0]


class OnnxEngine:
    """Each pass of one view through one network is a task. Threads share such tasks better than layers."""

    def __init__(self, models: Sequence[Model], contours: Model | None, *, flip_averaging: bool) -> None:
        self.flip_averaging, self.threads = flip_averaging, compute_threads()
        # Two threads a network are slower than two views at once, so only the cores past that split layers.
        spare = max(1, self.threads // (2 * len(models)))
        with ThreadPoolExecutor(self.threads) as pool:
            self.sessions = list(pool.map(partial(_load, threads=spare), models))
        self.contour_session = contours and _load(contours, threads=1)

    def __call__(self, views: np.ndarray) -> np.ndarray:
        images = _scaled(views)
        if not self.flip_averaging:
            return self._each(self.sessions, images)
        plain, mirrored = np.split(self._each(self.sessions, [*images, *images[..., ::-1]]), 2, axis=1)
        return (plain + mirrored[..., ::-1]) / 2

    def contours(self, views: np.ndarray) -> np.ndarray:
        return self._each([self.contour_session], _scaled(views))[0]

    def _each(self, sessions: Sequence[Any], images: Any) -> np.ndarray:
        with ThreadPoolExecutor(self.threads) as pool:
            tasks = [[pool.submit(run, session, image) for image in images] for session in sessions]
            return np.array([[task.result() for task in own] for own in tasks])


def _load(model: Model, *, threads: int) -> Any:
    try:
        return open_session(model.path, threads=threads)
    except Exception as error:  # ONNX Runtime's errors share no other class.
        raise InputError(f"{model.path} cannot be loaded. Delete it, and it is exported again.") from error


def _scaled(views: np.ndarray) -> np.ndarray:
    return views / np.float32(255) if views.dtype == np.uint8 else views.astype(np.float32, copy=False)
