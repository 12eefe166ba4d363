"""Writing a mask so that it lies on its image in any viewer."""

from pathlib import Path

import nibabel
import numpy as np
from PIL import Image

from ..files import atomic_path
from .scan import Scan


def mask_path(scan: Scan, stem: Path) -> Path:
    """Where `write_mask` puts this scan's mask."""
    return stem.with_name(stem.name + (".png" if scan.geometry is None else ".nii.gz"))


def write_mask(mask: np.ndarray, scan: Scan, stem: Path) -> Path:
    """Save an upright (H, W) mask: as a PNG of 0 and 255, or as NIfTI of 0 and 1 if the scan has geometry."""
    if mask.shape != scan.pixels.shape[:2]:
        raise ValueError(f"a mask of shape {mask.shape} does not fit an image of {scan.pixels.shape[:2]}")
    path, ones = mask_path(scan, stem), (mask != 0).astype(np.uint8)
    with atomic_path(path) as partial:
        if scan.geometry is None:
            Image.fromarray(ones * 255).save(partial, format="PNG", compress_level=3)
        else:
            image = nibabel.Nifti1Image(ones.T.reshape(scan.geometry.shape), scan.geometry.affine)
            image.set_qform(scan.geometry.affine, code="scanner")
            image.set_sform(scan.geometry.affine, code="scanner")
            image.header.set_xyzt_units("mm")
            nibabel.save(image, partial)
    return path
