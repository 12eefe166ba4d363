"""Decoders for one-slice NIfTI, NRRD and MetaImage files. The first axis runs along a row, as in ITK."""

from pathlib import Path

import nibabel
import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from .scan import LPS_TO_RAS, Geometry, Scan, require_one_slice

MILLIMETRES_PER = {"meter": 1000.0, "micron": 0.001}


def read_nifti(path: Path) -> Scan:
    image = nibabel.load(path, mmap=False)
    assert isinstance(image, nibabel.Nifti1Image)
    is_colour = image.shape[2:] == (1, 1, 3)  # vectors lie along the fifth axis
    shape = image.shape[:3] if is_colour else image.shape
    require_one_slice(shape)
    if max(shape[3:], default=1) > 1:
        raise ValueError("it is a series in time, not a 2D image")
    pixels = np.asarray(image.dataobj).squeeze().swapaxes(0, 1)
    if pixels.dtype.names:
        pixels = structured_to_unstructured(pixels)[..., :3]
    affine = image.affine.copy()
    affine[:3] *= MILLIMETRES_PER.get(image.header.get_xyzt_units()[0], 1.0)
    geometry = Geometry(shape, affine, placed=bool(image.header["sform_code"] or image.header["qform_code"]))
    return Scan(pixels, spacing=geometry.spacing, geometry=geometry)


def read_itk(path: Path) -> Scan:
    import SimpleITK  # a large library that most data never needs

    reader = SimpleITK.ImageFileReader()
    reader.SetImageIO("NrrdImageIO" if path.suffix.lower() in (".nrrd", ".nhdr") else "MetaImageIO")
    reader.SetFileName(str(path))
    try:
        reader.ReadImageInformation()
        require_one_slice(reader.GetSize())
        image = reader.Execute()
    except RuntimeError as error:  # ITK's message is about its own source files
        raise ValueError("it is truncated, or not a NRRD or MetaImage file") from error
    axes = min(image.GetDimension(), 3)
    direction = np.reshape(image.GetDirection(), (image.GetDimension(), -1))
    affine = np.eye(4)
    affine[:axes, :axes] = (direction * image.GetSpacing())[:axes, :axes]
    affine[:axes, 3] = image.GetOrigin()[:axes]
    geometry = Geometry(image.GetSize(), LPS_TO_RAS @ affine)
    pixels = SimpleITK.GetArrayFromImage(image).squeeze()
    if image.GetNumberOfComponentsPerPixel() == 4:
        pixels = pixels[..., :3]
    return Scan(pixels, spacing=geometry.spacing, geometry=geometry)
