"""Shape-aware 2D medical image segmentation with MONAI bundles."""

from importlib import import_module
from typing import Any

_HOMES = {
    "RandConformal": "transforms.conformal",
    "RandConformald": "transforms.conformal",
    "conformal_points": "geometry.conformal",
    "conformal_warp": "geometry.conformal",
    "BatchAugmentation": "transforms.augmentation",
    "DiceBCELoss": "losses.dice_bce",
    "ExactHBSLoss": "losses.shape",
    "HBSN": "networks.hbsn",
    "HBSNLoss": "losses.shape",
    "WithShapeLoss": "losses.with_shape",
    "harmonic_beltrami_signature": "geometry.signature",
    "InputError": "errors",
    "LHMCFLoss": "losses.lhmcf",
    "LHMCFNet": "networks.lhmcf.network",
    "PyramidUNet": "networks.pyramid_unet",
    "SPGNet": "networks.spgnet.network",
    "SPGNetLoss": "losses.spgnet",
    "fit_shape_model": "geometry.shape_model",
    "mask_landmarks": "geometry.landmarks",
    "spgnet_pictures": "reports.spgnet_pictures",
    "open_dataset": "data.dataset",
    "assign_folds": "data.folds",
    "write_phantoms": "data.phantoms",
    "LoadScand": "transforms.native",
    "NativeMasksd": "transforms.native",
    "LabelMapd": "transforms.native",
    "GridBatch": "workflows.batches",
    "GridDataset": "workflows.batches",
    "held_out_rows": "workflows.batches",
    "masks_and_labels": "workflows.batches",
    "shuffled_loader": "workflows.batches",
    "training_rows": "workflows.batches",
    "bundle_folder": "workflows.config",
    "ProbabilityInferer": "workflows.ensemble",
    "run_evaluation": "workflows.evaluation",
    "prepare_network": "workflows.fold",
    "MixedPrecisionInferer": "workflows.hardware",
    "default_device": "workflows.hardware",
    "FolderEvaluator": "workflows.inference",
    "image_datalist": "workflows.inference",
    "run_inference": "workflows.inference",
    "PredictionWriter": "workflows.prediction_writer",
    "ScheduleHandler": "workflows.schedule",
    "epochs_for": "workflows.schedule",
    "run_training": "workflows.training",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(name)
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)
