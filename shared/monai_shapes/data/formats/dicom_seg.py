"""Writing masks as a DICOM SEG that refers to the source images."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pydicom

from ...errors import InputError
from ...version import __version__
from .scan import Scan

MAKER = "monai-shapes"
SERIES_NUMBER = 300  # after a scanner's own
# A SEG copies these from its source. They may be empty, and anonymisers often remove them.
MAY_BE_EMPTY = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex"),
    *("AccessionNumber", "StudyID", "StudyDate", "StudyTime", "ReferringPhysicianName"),
)


def write_dicom_seg(masks: Mapping[str, np.ndarray], scan: Scan, path: Path) -> None:
    """One binary segment for each structure. Like its source, the file names the patient."""
    if not scan.frames:
        raise InputError(f"{scan.source}: it is not DICOM, so a DICOM SEG cannot refer to it")
    import highdicom  # It needs pydicom 3, which MONAI Label cannot have.
    from pydicom.sr.codedict import codes

    order = np.argsort([frame for _, frame in scan.frames], kind="stable")  # as one file stores its frames
    sources = [pydicom.dcmread(file, force=True, stop_before_pixels=True) for file in dict(scan.frames)]
    for source in sources:
        for name in MAY_BE_EMPTY:
            source.setdefault(name)
    algorithm = highdicom.AlgorithmIdentificationSequence(
        MAKER, codes.DCM.ArtificialIntelligence, __version__
    )
    segments = [
        highdicom.seg.SegmentDescription(
            number, name[:64], codes.SCT.Tissue, codes.SCT.Tissue, "AUTOMATIC", algorithm
        )
        for number, name in enumerate(masks, 1)
    ]
    pixels = np.empty((len(order), *scan.shape[-2:], len(masks)), bool)
    for index, mask in enumerate(masks.values()):
        pixels[..., index] = mask.reshape(pixels.shape[:3])[order]
    try:
        highdicom.seg.Segmentation(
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
        ).save_as(path)
    except (AttributeError, KeyError, ValueError) as error:
        raise InputError(f"{scan.source}: its header does not allow a DICOM SEG: {error}") from error
