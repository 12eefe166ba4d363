"""Decoders for one-slice NIfTI, NRRD and MetaImage files. The first axis runs along a row, as in ITK."""

import re
from dataclasses import replace
from pathlib import Path

import nibabel
import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from .scan import LPS_TO_RAS, Geometry, Scan, require_one_slice

MILLIMETRES_PER = {"m": 1000.0, "meter": 1000.0, "cm": 10.0, "mm": 1.0, "nm": 1e-6} | dict.fromkeys(
    ("um", "µm", "μm", "micron", "microns", "micrometer"), 0.001
)
NRRD_UNIT = re.compile(rb'^(?:space )?units: *(?:"" *)*"([^"]+)"', re.MULTILINE)


def read_nifti(path: Path) -> Scan:
    image = nibabel.load(path, mmap=False)
    assert isinstance(image, nibabel.Nifti1Image)
    has_channels = image.ndim == 5 and image.shape[3] == 1  # vectors lie along the fifth axis
    shape = image.shape[:3] if has_channels else image.shape
    require_one_slice(shape)
    if max(shape[3:], default=1) > 1:
        raise ValueError("it is a series in time, not a 2D image")
    pixels = np.asarray(image.dataobj).squeeze().swapaxes(0, 1)
    if pixels.dtype.names:
        pixels = structured_to_unstructured(pixels)[..., :3]
    oriented = bool(image.header["sform_code"] or image.header["qform_code"])
    # Without an orientation nibabel makes one up, where ITK's viewers show the array as it is.
    affine = image.affine if oriented else LPS_TO_RAS * [*image.header["pixdim"][1:4], 1]
    return _in_millimetres(
        pixels, Geometry(shape, affine, oriented, oriented), image.header.get_xyzt_units()[0]
    )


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
    stated = None
    if reader.GetImageIO() == "NrrdImageIO":
        with path.open("rb") as file:  # ITK drops the units.
            stated = NRRD_UNIT.search(b"\n".join(iter(lambda: file.readline().rstrip(b"\r\n"), b"")))
    pixels, unit = SimpleITK.GetArrayFromImage(image).squeeze(), stated[1].decode().lower() if stated else ""
    scan = _in_millimetres(pixels, Geometry(image.GetSize(), LPS_TO_RAS @ affine), unit)
    return replace(scan, pixels=pixels[..., :3], alpha=pixels[..., 3]) if scan.samples == 4 else scan


def _in_millimetres(pixels: np.ndarray, geometry: Geometry, unit: str) -> Scan:
    """Without a unit, steps of 1 are a writer's default and no measurement. Others are mm, as in ITK."""
    factor = MILLIMETRES_PER.get(unit, 1.0)
    geometry = replace(geometry, affine=np.diag([factor, factor, factor, 1]) @ geometry.affine)
    is_measured = unit in MILLIMETRES_PER or geometry.spacing != (1, 1)
    return Scan(pixels, spacing=geometry.spacing if is_measured else None, geometry=geometry)
