"""Shape-aware 2D medical image segmentation with MONAI bundles."""

import os
import sys
from importlib import import_module
from typing import Any

from .version import __version__

_MODULES = {
    "api": "cross_validate load",
    "bundle.config": "bundle_folder",
    "commands.entries": "run_evaluation run_inference run_signature_training run_training",
    "commands.signatures": "LoadShaped SignatureInferer SignatureWriter mask_datalist "
    "run_signature_inference",
    "data.dataset": "open_dataset",
    "data.folds": "assign_folds",
    "data.phantoms": "write_phantoms",
    "data.plan": "Plan",
    "data.planning": "draw_plan",
    "errors": "InputError",
    "geometry.conformal": "conformal_points conformal_warp",
    "geometry.landmarks": "mask_landmarks",
    "geometry.reconstruction": "shape_of_signature",
    "geometry.shape_model": "fit_shape_model",
    "geometry.signature": "contour_signature harmonic_beltrami_signature",
    "losses.dice_bce": "DiceBCELoss",
    "losses.hbsn_training": "HBSNTrainingLoss",
    "losses.lhmcf": "LHMCFLoss",
    "losses.shape": "ExactHBSLoss HBSNLoss",
    "losses.spgnet": "SPGNetLoss",
    "losses.with_shape": "WithShapeLoss",
    "metrics.signature_distance": "signature_distance",
    "networks.hardware": "MixedPrecisionInferer default_device",
    "networks.hbsn": "HBSN",
    "networks.hbsn_unet": "HBSNUNet",
    "networks.lhmcf.network": "LHMCFNet",
    "networks.pyramid_unet": "PyramidUNet",
    "networks.segmenter": "Segmenter",
    "networks.spgnet.network": "SPGNet",
    "prediction.configured": "FolderEvaluator",
    "prediction.folder": "image_datalist",
    "prediction.torch_engine": "ProbabilityInferer",
    "prediction.writer": "PredictionWriter",
    "reports.lhmcf_pictures": "lhmcf_pictures",
    "reports.signature_plot": "plot_signature",
    "reports.spgnet_pictures": "spgnet_pictures",
    "training.batches": "GridBatch GridDataset held_out_rows masks_and_labels shuffled_loader training_rows",
    "training.fold": "prepare_network",
    "training.schedule": "GradientClipping ScheduleHandler epochs_for parameter_groups",
    "training.signature.optimizer": "FilterMuon",
    "training.signature.training": "FieldInferer",
    "transforms.augmentation": "BatchAugmentation",
    "transforms.conformal": "RandConformal RandConformald",
    "transforms.native": "LabelMapd LoadScand NativeMasksd",
    "transforms.random_shape": "RandShaped fixed_shapes",
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names.split()}
__all__ = ["__version__", *_HOMES]


def __getattr__(name: str) -> Any:
    """Each name is imported on first use, so that work without PyTorch does not wait for it."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    found = globals()[name] = getattr(import_module(f".{_HOMES[name]}", __name__), name)
    if isinstance(found, type):
        found.__module__ = __name__  # MONAI finds a short name only in the module that a class calls its own.
    return found


def __dir__() -> list[str]:
    return __all__


# Importing MONAI starts MLflow's telemetry. This keeps it off, unless the user has chosen otherwise.
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # ONNX Runtime's starts when it is imported.
if "mlflow" in sys.modules:
    import_module("mlflow.telemetry").set_telemetry_client()

# MONAI Label unloads a bundle's copy between requests, and a later import would find another bundle's.
if __name__ == "scripts":
    for _name in _HOMES:
        __getattr__(_name)
