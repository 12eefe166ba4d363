"""Writing a mask so that it lies on its image in any viewer."""

from pathlib import Path

import nibabel
import numpy as np
from PIL import Image

from .scan import LOOP, LPS_TO_RAS, Geometry, Scan


def mask_suffix(scan: Scan) -> str:
    return ".png" if scan.geometry is None and not scan.stack else ".nii.gz"


def result_geometry(scan: Scan) -> Geometry | None:
    """The file's own. A stack without one gets the grid on which ITK's viewers show it."""
    if scan.geometry or not scan.stack:
        return scan.geometry
    lengths = (*(scan.spacing or ())[::-1], 1, 1, 1)[:3]
    return Geometry(scan.shape[::-1], LPS_TO_RAS * [*lengths, 1])


def write_mask(mask: np.ndarray, scan: Scan, path: Path) -> None:
    """Save a mask of the scan's shape: a picture's as a PNG of 0 and 255, any other as NIfTI of 0 and 1."""
    ones = (mask != 0).view(np.uint8)
    if (geometry := result_geometry(scan)) is None:
        Image.fromarray(ones * 255).save(path, format="PNG", compress_level=3)
    else:
        image = nibabel.Nifti1Image(ones.T.reshape(geometry.shape), geometry.affine)
        image.set_qform(geometry.affine, code="scanner")
        image.set_sform(geometry.affine, code="scanner")
        if scan.stack == LOOP:  # Its frames lie along the third axis, where viewers expect them.
            image.header.set_intent("time series")
        if scan.spacing:
            image.header.set_xyzt_units("mm")
        nibabel.save(image, path)
