"""Shape-aware 2D medical image segmentation with MONAI bundles."""

from importlib import import_module
from typing import Any

_HOMES = {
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
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(name)
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)
