"""The decoder for DICOM. Of the patient, only hashes of IDs leave this module."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import imagecodecs
import numpy as np
import pydicom

from .pictures import invert
from .scan import LPS_TO_RAS, Geometry, Scan, require_bearable
from .stacking import stacked

PYDICOM_2 = pydicom.__version__.startswith("2.")
processing = pydicom.pixel_data_handlers if PYDICOM_2 else pydicom.pixels
split_frames = getattr(pydicom.encaps, "generate_pixel_data_frame" if PYDICOM_2 else "generate_frames")

PATIENT_ID, STUDY_UID = 0x00100020, 0x0020000D
TIMES = ("FrameTime", "FrameTimeVector", "CineRate")
CENTIMETRES = 3  # the code of an ultrasound region's unit


def read_dicom(path: Path) -> Scan:
    frames = _read_frames(path)
    return stacked(frames) if frames[1:] else frames[0]


def read_series(paths: Sequence[Path]) -> Scan:
    """Files of one slice each, in the order of time."""
    slices: list[Scan] = []
    for path in paths:
        try:
            slices += _read_frames(path)
        except Exception as error:  # on a damaged file, pydicom raises nearly every kind
            raise ValueError(f"{path.name}: {error}") from error
        require_bearable((*slices[0].shape[::-1], len(paths)))
    return stacked(slices)


def _read_frames(path: Path) -> list[Scan]:
    header = pydicom.dcmread(path, force=True, defer_size="1 MB")
    if "Rows" not in header or not any(f"{kind}PixelData" in header for kind in ("", "Float", "DoubleFloat")):
        raise ValueError("it is truncated, or not a DICOM file that holds an image")
    size, count = (header.Columns, header.Rows), int(header.get("NumberOfFrames") or 1)
    require_bearable(size)
    require_bearable((*size, count))
    common = Scan(
        np.empty(0),
        patient=_hashed(header, PATIENT_ID),
        study=_hashed(header, STUDY_UID),
        is_ct=header.get("Modality") == "CT" and header.get("SamplesPerPixel", 1) == 1,
        lossy=header.get("LossyImageCompression") == "01",
    )
    scans = []
    for frame, stored in enumerate(_stored_frames(header, count)):
        spacing, (pixels, inverted_from) = pixel_spacing(header, frame), _displayed(stored, header, frame)
        scans.append(
            replace(
                common,
                pixels=pixels.astype(np.float32) if pixels.dtype == np.float64 else pixels,
                inverted_from=inverted_from,
                padding=_padding(stored, header),
                spacing=spacing,
                geometry=frame_geometry(header, frame, spacing or (1.0, 1.0)),
                frames=((path, frame),),
            )
        )
    return scans


def _stored_frames(header: pydicom.Dataset, count: int) -> np.ndarray:
    if "TransferSyntaxUID" not in header.file_meta:
        header.file_meta.TransferSyntaxUID = pydicom.uid.ImplicitVRLittleEndian
    if header.file_meta.TransferSyntaxUID == pydicom.uid.JPEGExtended12Bit and header.BitsStored > 8:
        # GDCM and Pillow cannot.
        return np.stack([imagecodecs.jpeg8_decode(frame) for frame in split_frames(header.PixelData)])
    return header.pixel_array if count > 1 else header.pixel_array[None]


def _displayed(stored: np.ndarray, header: pydicom.Dataset, frame: int) -> tuple[np.ndarray, float | None]:
    """The modality's values, and only then MONOCHROME1's inversion, with the value that it subtracts from."""
    photometric = header.PhotometricInterpretation
    if photometric == "PALETTE COLOR":
        return processing.apply_color_lut(stored, header)[..., :3], None
    if PYDICOM_2 and photometric in ("YBR_FULL", "YBR_FULL_422"):  # later versions convert by themselves
        return processing.convert_color_space(stored, photometric, "RGB"), None
    if stored.ndim == 3:
        return stored, None
    modality = group(header, "PixelValueTransformationSequence", frame)
    values = processing.apply_modality_lut(stored, modality)
    if photometric != "MONOCHROME1":
        return values, None
    zero = np.zeros(1, stored.dtype)
    ends = processing.apply_modality_lut(np.append(zero, invert(zero, header.get("BitsStored", 0))), modality)
    top = max(ends.sum().item(), values.max().item()) if values.dtype.kind == "u" else ends.sum().item()
    return top - values, float(top)


def _padding(stored: np.ndarray, header: pydicom.Dataset) -> np.ndarray | None:
    value = header.get("PixelPaddingValue")
    if not isinstance(value, int) or stored.ndim == 3:
        return None
    limit = header.get("PixelPaddingRangeLimit")
    # Writers mix up US and SS here, so the bits count, not the sign.
    low, high = np.sort(np.array([value, limit if isinstance(limit, int) else value]).astype(stored.dtype))
    padding = (stored >= low) & (stored <= high)
    return padding if padding.any() and not padding.all() else None


def group(header: pydicom.Dataset, name: str, frame: int) -> pydicom.Dataset:
    """Where a set of attributes lives: a functional group in enhanced DICOM, otherwise the header itself."""
    for groups, item in (("PerFrameFunctionalGroupsSequence", frame), ("SharedFunctionalGroupsSequence", 0)):
        if header.get(groups) and header[groups][item].get(name):
            return header[groups][item][name][0]
    return header


def pixel_spacing(header: pydicom.Dataset, frame: int) -> tuple[float, float] | None:
    """In the patient, from the first tag that holds a usable one."""
    regions = {
        (10 * abs(region.PhysicalDeltaY), 10 * abs(region.PhysicalDeltaX))
        for region in header.get("SequenceOfUltrasoundRegions") or []
        if region.get("PhysicalUnitsXDirection") == region.get("PhysicalUnitsYDirection") == CENTIMETRES
    }
    stated, at_detector, scanned = (
        np.array(value or 0, float)
        for value in (
            group(header, "PixelMeasuresSequence", frame).get("PixelSpacing"),
            header.get("ImagerPixelSpacing"),
            header.get("NominalScannedPixelSpacing"),
        )
    )
    magnified = at_detector / float(header.get("EstimatedRadiographicMagnificationFactor") or 1)
    # A PixelSpacing that only repeats the detector's has not been calibrated.
    candidates = [magnified if np.array_equal(stated, at_detector) else stated, magnified, scanned]
    for spacing in [*candidates, *map(np.array, regions if len(regions) == 1 else ())]:
        if (spacing > 0).all():
            rows, columns = np.broadcast_to(spacing, 2)
            return float(rows), float(columns)
    return None


def frame_geometry(header: pydicom.Dataset, frame: int, spacing: tuple[float, float]) -> Geometry:
    cosines = group(header, "PlaneOrientationSequence", frame).get("ImageOrientationPatient")
    position = group(header, "PlanePositionSequence", frame).get("ImagePositionPatient")
    oriented = bool(cosines and any(cosines))
    across, down = np.array(cosines, float).reshape(2, 3) if oriented else np.eye(3)[:2]
    thickness = float(group(header, "PixelMeasuresSequence", frame).get("SliceThickness") or 1)
    affine = np.eye(4)
    affine[:3, :3] = np.column_stack([across, down, np.cross(across, down)]) * [*spacing[::-1], thickness]
    affine[:3, 3] = position or 0
    if frame and "PerFrameFunctionalGroupsSequence" not in header and not _is_timed(header):
        affine[:3, 3] += np.cross(across, down) * frame * float(header.get("SpacingBetweenSlices") or 0)
    return Geometry(
        (header.Columns, header.Rows, 1), LPS_TO_RAS @ affine, oriented and bool(position), oriented
    )


def _is_timed(header: pydicom.Dataset) -> bool:
    return any(header.get(name) is not None for name in TIMES)


def _hashed(header: pydicom.Dataset, tag: int) -> str | None:
    # The raw bytes: pydicom logs a value that it finds invalid while converting it.
    element = header.get_item(tag)
    identifier = element.value.strip(b" \0") if element is not None and element.value else b""
    return hashlib.sha256(identifier).hexdigest() if identifier else None
