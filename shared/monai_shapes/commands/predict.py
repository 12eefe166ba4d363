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
    check_values(InferenceOptions, options)
    if "device" not in options:
        options = {"engine": "onnx"} | options
    with unwrapped(), opened_bundle(bundle) as folder:
        (_exported(folder, options) or _with_pytorch(folder, options)).run()


def _exported(bundle: Path, options: dict[str, Any]) -> Evaluator | None:
    """None if anything needs PyTorch or MONAI, be it only to say what is wrong."""
    if options.get("engine") == "pytorch" or options.get("device", "cpu") != "cpu":
        return None
    with suppress(CustomConfigError, FileNotFoundError, yaml.YAMLError):
        stored = yaml.safe_load((bundle / "configs" / "inference.yaml").read_bytes())
        if "structures" not in stored:
            raise InputError(f"{bundle} does not segment images.")
        if options.keys() <= {"engine", *stored}:
            content = {name: as_meant(name, value) for name, value in stored.items()} | options
            check_values(InferenceOptions, {k: v for k, v in content.items() if not is_derived(v)})
            evaluator = onnx_evaluator(content, bundle.absolute())
            return evaluator if evaluator.is_exported() else None
    return None


def _with_pytorch(bundle: Path, options: dict[str, Any]) -> Evaluator:
    from ..prediction.configured import fastest_evaluator, inference_config

    return fastest_evaluator(inference_config(bundle, options))
