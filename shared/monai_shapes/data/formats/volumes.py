"""Decoders for NIfTI, NRRD and MetaImage files. The first axis runs along a row, as in ITK."""

import re
from dataclasses import replace
from pathlib import Path

import nibabel
import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from .scan import LOOP, LPS_TO_RAS, MILLIMETRES_PER, VOLUME, Geometry, Scan, require_bearable

NRRD_UNIT = re.compile(rb'^(?:space )?units: *(?:"" *)*"([^"]+)"', re.MULTILINE)


def read_nifti(path: Path) -> Scan:
    image = nibabel.load(path, mmap=False)
    assert isinstance(image, nibabel.Nifti1Image)
    require_bearable(image.shape)
    has_channels = image.ndim == 5 and image.shape[3] == 1  # vectors lie along the fifth axis
    shape, values = image.shape[:3] if has_channels else image.shape, np.asarray(image.dataobj)
    if values.dtype.names:
        values = structured_to_unstructured(values)[..., :3]
    values = np.moveaxis(values.reshape(*shape, -1), range(len(shape)), range(len(shape))[::-1])
    oriented, sizes = (
        bool(image.header["sform_code"] or image.header["qform_code"]),
        image.header["pixdim"][1:4],
    )
    # Without an orientation nibabel makes one up, where ITK's viewers show the array as it is.
    affine = image.affine if oriented else LPS_TO_RAS * [*sizes, 1]
    if min((*shape, 1)[:3]) > 1 and np.allclose(np.linalg.norm(affine[:3, :3], axis=0), 1):
        affine = affine * [*sizes, 1]  # Some writers give it the directions alone. ITK then does this too.
    scan = _on_grid(values, Geometry(shape, affine, oriented, oriented), image.header.get_xyzt_units()[0])
    if scan.stack == VOLUME and len(shape) == 3 and image.header.get_intent()[0] == "time series":
        return replace(scan, stack=LOOP, spacing=scan.spacing and scan.spacing[1:])
    return scan


def has_fourth_axis(path: Path) -> bool:
    try:
        return max(nibabel.load(path).shape[3:4], default=1) > 1  # type: ignore[attr-defined]
    except Exception:  # Reading the file reports it.
        return False


def read_itk(path: Path) -> Scan:
    import SimpleITK  # a large library that most data never needs

    reader = SimpleITK.ImageFileReader()
    reader.SetImageIO("NrrdImageIO" if path.suffix.lower() in (".nrrd", ".nhdr") else "MetaImageIO")
    reader.SetFileName(str(path))
    try:
        reader.ReadImageInformation()
        require_bearable(reader.GetSize())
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
    values = SimpleITK.GetArrayFromImage(image).reshape(*image.GetSize()[::-1], -1)
    unit = stated[1].decode().lower() if stated else ""
    scan = _on_grid(values, Geometry(image.GetSize(), LPS_TO_RAS @ affine), unit)
    has_alpha = scan.samples == 4 and not scan.stack
    return replace(scan, pixels=scan.pixels[..., :3], alpha=scan.pixels[..., 3]) if has_alpha else scan


def _on_grid(values: np.ndarray, geometry: Geometry, unit: str) -> Scan:
    """`values` has the slowest axis first, and components last. A fourth axis is channels or a slice's time.

    Without a unit, steps of 1 are a writer's default and no measurement. Others are mm, as in ITK.
    """
    in_space, beyond = (sum(n > 1 for n in part) for part in (geometry.shape[:3], geometry.shape[3:]))
    if in_space < 2:
        raise ValueError("it is a series in time, not a 2D image")
    if beyond > 1 or (beyond and in_space == 3 and values.shape[-1] > 1):
        raise ValueError("it has several channels at several times; save each time as a file")
    stack, pixels = VOLUME if in_space == 3 else LOOP if beyond else None, values.squeeze()
    if stack == VOLUME and beyond:
        pixels, geometry = np.moveaxis(pixels, 0, -1), replace(geometry, shape=geometry.shape[:3])
    factor = MILLIMETRES_PER.get(unit, 1.0)
    geometry = replace(geometry, affine=np.diag([factor, factor, factor, 1]) @ geometry.affine)
    is_measured = unit in MILLIMETRES_PER or set(geometry.spacing) != {1}
    return Scan(pixels, spacing=geometry.spacing if is_measured else None, geometry=geometry, stack=stack)
