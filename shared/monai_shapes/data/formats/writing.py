"""Writing a mask so that it lies on its image in any viewer."""

from pathlib import Path

import nibabel
import numpy as np
from PIL import Image

from .scan import Scan


def mask_suffix(scan: Scan) -> str:
    return ".png" if scan.geometry is None else ".nii.gz"


def write_mask(mask: np.ndarray, scan: Scan, path: Path) -> None:
    """Save an upright (H, W) mask: as a PNG of 0 and 255, or as NIfTI of 0 and 1 if the scan has geometry."""
    ones = (mask != 0).astype(np.uint8)
    if scan.geometry is None:
        Image.fromarray(ones * 255).save(path, format="PNG", compress_level=3)
    else:
        image = nibabel.Nifti1Image(ones.T.reshape(scan.geometry.shape), scan.geometry.affine)
        image.set_qform(scan.geometry.affine, code="scanner")
        image.set_sform(scan.geometry.affine, code="scanner")
        if scan.spacing:
            image.header.set_xyzt_units("mm")
        nibabel.save(image, path)
