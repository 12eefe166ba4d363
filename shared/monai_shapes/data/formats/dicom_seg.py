"""Writing masks as a DICOM SEG that refers to the source images."""

from collections.abc import Mapping
from copy import deepcopy
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ...errors import InputError
from ...version import __version__
from .scan import LOOP, Scan

if TYPE_CHECKING:
    import pydicom


MAKER = "monai-shapes"
SERIES_NUMBER = 300  # after a scanner's own
# A SEG copies these from its source. They may be empty, and anonymisers often remove them.
MAY_BE_EMPTY = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex"),
    *("AccessionNumber", "StudyID", "StudyDate", "StudyTime", "ReferringPhysicianName"),
)


def write_dicom_seg(masks: Mapping[str, np.ndarray], scan: Scan, path: Path) -> None:
    """One binary segment for each structure. Like its source, the file names the patient."""
    import pydicom

    files = list(dict(scan.frames))
    if not files:
        raise InputError(f"{scan.source}: it is not DICOM, so a DICOM SEG cannot refer to it")
    if scan.stack == LOOP and files[1:]:
        raise InputError(f"{scan.source}: a DICOM SEG cannot tell apart files at one position; write masks")
    order = np.argsort([frame for _, frame in scan.frames], kind="stable")  # as one file stores its frames
    sources: list[pydicom.Dataset] = [
        pydicom.dcmread(file, force=True, stop_before_pixels=True) for file in files
    ]
    for source in sources:
        for name in MAY_BE_EMPTY:
            source.setdefault(name)
        if source.get("ImagePositionPatient") and not source.get("SliceThickness"):  # A SEG must state one.
            source.SliceThickness = f"{scan.spacing[0] if scan.spacing and scan.stack else 1:g}"
    pixels = np.empty((len(order), *scan.shape[-2:], len(masks)), bool)
    for index, mask in enumerate(masks.values()):
        pixels[..., index] = mask.reshape(pixels.shape[:3])[order]
    try:
        write = _of_loop if scan.stack == LOOP else _segmentation
        segmentation = write(sources, pixels, list(masks))
    except (AttributeError, KeyError, ValueError) as error:
        raise InputError(f"{scan.source}: its header does not allow a DICOM SEG: {error}") from error
    if "FrameOfReferenceUID" not in segmentation:
        segmentation.setdefault("PatientOrientation", sources[0].get("PatientOrientation"))
    segmentation.save_as(path)


def _segmentation(
    sources: "list[pydicom.Dataset]", pixels: np.ndarray, names: list[str]
) -> "pydicom.Dataset":
    """`pixels` is `(frames, H, W, structures)`."""
    import highdicom  # It needs pydicom 3, which MONAI Label cannot have.
    from pydicom.sr.codedict import codes

    algorithm = highdicom.AlgorithmIdentificationSequence(
        MAKER, codes.DCM.ArtificialIntelligence, __version__
    )
    segments = [
        highdicom.seg.SegmentDescription(
            number, name[:64], codes.SCT.Tissue, codes.SCT.Tissue, "AUTOMATIC", algorithm
        )
        for number, name in enumerate(names, 1)
    ]
    return highdicom.seg.Segmentation(
        sources,
        pixels,
        "BINARY",
        segments,
        series_instance_uid=highdicom.UID(),
        series_number=SERIES_NUMBER,
        sop_instance_uid=highdicom.UID(),
        instance_number=1,
        manufacturer=MAKER,
        manufacturer_model_name=MAKER,
        software_versions=__version__,
        device_serial_number="0",
        series_description=f"{MAKER}, for research only",
        content_label="PREDICTION",
        omit_empty_frames=bool(pixels.any()),
    )


def _of_loop(sources: "list[pydicom.Dataset]", pixels: np.ndarray, names: list[str]) -> "pydicom.Dataset":
    """highdicom tells frames apart by their place alone. So it describes one, and the others follow that."""
    import pydicom

    sources[0].NumberOfFrames = 1
    sources[0].setdefault("SharedFunctionalGroupsSequence", [pydicom.Dataset()])
    sources[0].SharedFunctionalGroupsSequence[0].setdefault("PixelMeasuresSequence", [pydicom.Dataset()])
    del sources[0].get("PerFrameFunctionalGroupsSequence", [])[1:]
    segmentation, groups = _segmentation(sources, np.ones_like(pixels[:1]), names), []
    if not (shared := segmentation.SharedFunctionalGroupsSequence[0]).PixelMeasuresSequence[0]:
        del shared.PixelMeasuresSequence
    for first, frame in product(segmentation.PerFrameFunctionalGroupsSequence, range(len(pixels))):
        groups.append(own := deepcopy(first))
        own.DerivationImageSequence[0].SourceImageSequence[0].ReferencedFrameNumber = frame + 1
    segmentation.PerFrameFunctionalGroupsSequence, segmentation.NumberOfFrames = groups, len(groups)
    bits = np.packbits(np.moveaxis(pixels, 3, 0), bitorder="little").tobytes()
    segmentation.PixelData = bits + bytes(len(bits) % 2)
    return segmentation
