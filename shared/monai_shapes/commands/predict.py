"""`monai-shapes predict`: `run inference`, without loading PyTorch or MONAI once the bundle is exported."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from ..bundle.export import opened_bundle
from ..bundle.options import InferenceOptions, check_values
from ..bundle.plain import CustomConfigError
from ..bundle.values import as_meant, is_derived
from ..errors import InputError, unwrapped
from ..prediction.folder import Evaluator
from ..prediction.onnx.evaluator import onnx_evaluator


def predict(bundle: str | Path, **options: Any) -> None:
    options = {name: as_meant(name, value) for name, value in options.items()}
    with unwrapped(), opened_bundle(bundle) as folder:
        stored = _stored_config(folder)
        device, engine = ((stored | options).get(name) for name in ("device", "engine"))
        on_cpu = device == "cpu" or is_derived(device)
        if on_cpu and engine in ("auto", None):
            engine = options["engine"] = "onnx"
        is_plain = on_cpu and engine == "onnx" and options.keys() <= {"engine", *stored}
        evaluator = _exported(folder, stored | options) if is_plain else None
        (evaluator or _with_pytorch(folder, options)).run()


def _stored_config(bundle: Path) -> dict[str, Any]:
    path = bundle / "configs" / "inference.yaml"
    try:
        content = yaml.safe_load(path.read_bytes())
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {error}") from error
    if not isinstance(content, dict) or "structures" not in content:
        raise InputError(f"{bundle} does not segment images.")
    return {name: as_meant(name, value) for name, value in content.items()}


def _exported(bundle: Path, content: dict[str, Any]) -> Evaluator | None:
    check_values(InferenceOptions, {name: value for name, value in content.items() if not is_derived(value)})
    with suppress(CustomConfigError):
        if (evaluator := onnx_evaluator(content, bundle.absolute())).is_exported():
            return evaluator
    return None


def _with_pytorch(bundle: Path, options: dict[str, Any]) -> Evaluator:
    from ..prediction.configured import fastest_evaluator, inference_config

    return fastest_evaluator(inference_config(bundle, options))
