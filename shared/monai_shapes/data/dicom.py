"""The decoder for DICOM. Of the patient, only a hash of the ID leaves this module."""

import hashlib
from pathlib import Path

import imagecodecs
import numpy as np
import pydicom

from .pictures import invert
from .scan import LPS_TO_RAS, Geometry, Scan, require_one_slice

PYDICOM_2 = pydicom.__version__.startswith("2.")
processing = pydicom.pixel_data_handlers if PYDICOM_2 else pydicom.pixels
split_frames = getattr(pydicom.encaps, "generate_pixel_data_frame" if PYDICOM_2 else "generate_frames")

PATIENT_ID = 0x00100020
CENTIMETRES = 3  # the code of an ultrasound region's unit


def has_dicom_preamble(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(132)[128:] == b"DICM"


def read_dicom(path: Path) -> Scan:
    header = pydicom.dcmread(path, force=True, defer_size="1 MB")
    if "Rows" not in header or not any(f"{kind}PixelData" in header for kind in ("", "Float", "DoubleFloat")):
        raise ValueError("it is truncated, or not a DICOM file that holds an image")
    size, frames = (header.Columns, header.Rows), int(header.get("NumberOfFrames") or 1)
    require_one_slice(size if frames == 1 else (*size, frames))
    spacing = _spacing(header)
    return Scan(
        _pixels(header),
        spacing=spacing,
        geometry=_geometry(header, spacing or (1.0, 1.0)),
        patient=_patient_hash(header),
        is_ct=header.get("Modality") == "CT" and header.get("SamplesPerPixel", 1) == 1,
        lossy=header.get("LossyImageCompression") == "01",
    )


def _pixels(header: pydicom.Dataset) -> np.ndarray:
    if "TransferSyntaxUID" not in header.file_meta:
        header.file_meta.TransferSyntaxUID = pydicom.uid.ImplicitVRLittleEndian
    if header.file_meta.TransferSyntaxUID == pydicom.uid.JPEGExtended12Bit and header.BitsStored > 8:
        pixels = imagecodecs.jpeg8_decode(next(split_frames(header.PixelData)))  # GDCM and Pillow cannot
    else:
        pixels = header.pixel_array
    photometric = header.PhotometricInterpretation
    if photometric == "PALETTE COLOR":
        return processing.apply_color_lut(pixels, header)[..., :3]
    if PYDICOM_2 and photometric in ("YBR_FULL", "YBR_FULL_422"):  # later versions convert by themselves
        return processing.convert_color_space(pixels, photometric, "RGB")
    if photometric == "MONOCHROME1":
        pixels = invert(pixels, header.get("BitsStored", 0))
    if pixels.ndim == 3:
        return pixels
    return processing.apply_modality_lut(pixels, _group(header, "PixelValueTransformationSequence"))


def _group(header: pydicom.Dataset, name: str) -> pydicom.Dataset:
    """Where a set of attributes lives: a functional group in enhanced DICOM, otherwise the header itself."""
    for groups in ("PerFrameFunctionalGroupsSequence", "SharedFunctionalGroupsSequence"):
        if header.get(groups) and header[groups][0].get(name):
            return header[groups][0][name][0]
    return header


def _spacing(header: pydicom.Dataset) -> tuple[float, float] | None:
    spacing = _group(header, "PixelMeasuresSequence").get("PixelSpacing") or header.get("ImagerPixelSpacing")
    regions = {
        (10 * abs(region.PhysicalDeltaY), 10 * abs(region.PhysicalDeltaX))
        for region in header.get("SequenceOfUltrasoundRegions") or []
        if region.get("PhysicalUnitsXDirection") == region.get("PhysicalUnitsYDirection") == CENTIMETRES
    }
    if not spacing and len(regions) == 1:
        spacing = regions.pop()
    if not spacing:
        return None
    rows, columns = np.broadcast_to(np.array(spacing, float), 2)
    return (float(rows), float(columns)) if rows > 0 and columns > 0 else None


def _geometry(header: pydicom.Dataset, spacing: tuple[float, float]) -> Geometry:
    cosines = _group(header, "PlaneOrientationSequence").get("ImageOrientationPatient")
    position = _group(header, "PlanePositionSequence").get("ImagePositionPatient")
    placed = bool(cosines and position and any(cosines))
    across, down = np.array(cosines, float).reshape(2, 3) if cosines and any(cosines) else np.eye(3)[:2]
    thickness = float(_group(header, "PixelMeasuresSequence").get("SliceThickness") or 1)
    affine = np.eye(4)
    affine[:3, :3] = np.column_stack([across, down, np.cross(across, down)]) * [*spacing[::-1], thickness]
    affine[:3, 3] = position or 0
    return Geometry((header.Columns, header.Rows, 1), LPS_TO_RAS @ affine, placed)


def _patient_hash(header: pydicom.Dataset) -> str | None:
    # The raw bytes: pydicom logs a value that it finds invalid while converting it.
    element = header.get_item(PATIENT_ID)
    identifier = element.value.strip(b" \0") if element is not None and element.value else b""
    return hashlib.sha256(identifier).hexdigest() if identifier else None
