"""From PyTorch to the cache's ONNX models. A model is kept only if it gives what its network gives."""

import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from itertools import groupby
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...bundle.export import PACKAGE
from ...data.store import make_room
from ...errors import InputError
from ...files import atomic_path
from ...networks.tensors import load_weights
from ...outputs import file_digest
from .engine import open_session, run
from .models import CONTOURS, Model

logger = logging.getLogger(__name__)

TOLERANCE = 2e-3  # of a probability, or of the image's side


class ExportError(Exception):
    """The message says why ONNX Runtime cannot stand in for PyTorch."""


class _Output(nn.Module):
    def __init__(self, network: Any, output: str) -> None:
        super().__init__()
        self.network, self.output = network, output

    def forward(self, image: Tensor) -> Tensor:
        return self.network.contours(image) if self.output == CONTOURS else self.network(image).sigmoid()


class _WeightsAsInputs(nn.Module):
    """So that one trace serves every fold."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.hidden, self.names = [module], list(module.state_dict())

    def forward(self, image: Tensor, weights: list[Tensor]) -> Tensor:
        return torch.func.functional_call(self.hidden[0], dict(zip(self.names, weights, strict=True)), image)


@torch.no_grad()
def export_models(models: Sequence[Model]) -> None:
    """Those that the cache lacks. They all have one network and one shape."""
    if not (missing := [model for model in models if not model.is_exported()]):
        return
    try:
        make_room(sum(model.weights.stat().st_size for model in missing))
    except InputError as error:
        raise ExportError(f"the cache cannot hold its export ({error})") from error
    logger.info("Exporting to ONNX. This is done once for these weights.")
    network = getattr(import_module(PACKAGE), missing[0].network.name)(**missing[0].network.arguments)
    image = _probe(missing[0].shape)
    for output, group in groupby(missing, lambda model: model.output):
        module, graph = _Output(network, output).eval(), None
        for model in group:
            load_weights(network, model.weights)
            try:
                graph = graph or _trace(module, image)
                _write(graph, module, image, model)
            except (ExportError, InputError):
                raise
            except Exception as error:  # The exporter and the runtime raise kinds of their own.
                cause = str(error.__cause__ or error).strip().partition("\n")[0][:200]
                raise ExportError(f"its network cannot be exported to ONNX ({cause})") from error


def _trace(module: nn.Module, image: Tensor) -> Any:
    weights = module.state_dict()
    with _quietly():
        program: Any = torch.onnx.export(
            _WeightsAsInputs(module).eval(),
            (image, list(weights.values())),
            input_names=["image", *weights],
            dynamo=True,
            verbose=False,
        )
    return program.model_proto


def _write(graph: Any, module: nn.Module, image: Tensor, model: Model) -> None:
    from onnx import numpy_helper

    filled = type(graph)()
    filled.CopyFrom(graph)
    del filled.graph.input[1:]
    filled.graph.initializer.extend(
        numpy_helper.from_array(tensor.numpy(), name) for name, tensor in module.state_dict().items()
    )
    with atomic_path(model.path) as partial:
        open_session(filled.SerializeToString(), optimised_into=partial)
        difference = np.abs(run(open_session(partial), image[0].numpy()) - module(image)[0].numpy()).max()
        if not difference <= TOLERANCE:
            raise ExportError(f"its ONNX model differs from its network by {difference:.2g}")
        if file_digest(model.weights) != model.weights_digest:
            raise InputError(f"{model.weights} changed while it was read. Run the command again.")


def _probe(shape: Sequence[int]) -> Tensor:
    """Bright and dark patches."""
    coarse = torch.rand(1, 1, 6, 6, generator=torch.Generator().manual_seed(0))
    return F.interpolate(coarse, shape[1:], mode="bilinear").repeat(1, shape[0], 1, 1)


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter talks of its own internals."""
    before = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)
