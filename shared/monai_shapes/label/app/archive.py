"""Studies in a DICOMweb archive. Each series that is opened joins a folder of studies, as NIfTI."""

import shutil
from pathlib import Path
from threading import RLock
from typing import Any

import numpy as np
import SimpleITK
from monailabel.config import settings
from monailabel.datastore.dicom import DICOMWebDatastore
from monailabel.datastore.utils.convert import dicom_to_nifti, nifti_to_dicom_seg
from monailabel.datastore.utils.dicom import dicom_web_download_series, dicom_web_upload_dcm
from requests import RequestException

from ...errors import InputError
from ...files import atomic_folder, atomic_path
from .folder import FINAL, StudiesFolder

MODALITY, SERIES = "00080060", "0020000E"
NOT_IMAGES = {"SEG", "SR", "PR", "KO", "DOC", "REG", "RTSTRUCT", "RTPLAN", "RTDOSE", "ECG"}
TISSUE = {"CodeValue": "85756007", "CodingSchemeDesignator": "SCT", "CodeMeaning": "Tissue"}


class Archive(DICOMWebDatastore, StudiesFolder):
    """Only what was submitted here is a label. The archive's other segmentations may be any model's."""

    get_label_uri = StudiesFolder.get_label_uri
    get_labeled_images = StudiesFolder.get_labeled_images
    datalist = StudiesFolder.datalist
    _to_id = StudiesFolder._to_id

    def __init__(self, client: Any) -> None:
        self._fetching = RLock()
        DICOMWebDatastore.__init__(self, client, {}, cache_path=settings.MONAI_LABEL_DICOMWEB_CACHE_PATH)

    def status(self) -> dict[str, Any]:
        """Of the series that have been opened, since a click must not wait for a search of the archive."""
        self.refresh()
        return {"total": len(self._datastore.objects), "completed": len(self.get_labeled_images())}

    def list_images(self) -> list[str]:
        try:
            found = self._client.search_for_series()
        except RequestException as error:
            raise InputError(f"{self.name()} does not answer as a DICOMweb server: {error}") from error
        modalities = {
            each[SERIES]["Value"][0]: each.get(MODALITY, {}).get("Value", [""])[0] for each in found
        }
        return [series for series, modality in modalities.items() if modality not in NOT_IMAGES]

    def get_image_uri(self, image_id: str) -> str:
        image, series = self.folder / f"{image_id}.nii.gz", self.folder / image_id
        if image_id not in self._datastore.objects:
            with self._fetching:
                if image_id not in self.list_images():
                    return ""
                with atomic_folder(series) as partial:
                    dicom_web_download_series(None, image_id, str(partial), self._client)
                with atomic_path(image) as partial:
                    shutil.move(dicom_to_nifti(str(series)), partial)
                self.refresh()
                self.update_image_info(image_id, self._dicom_info(image_id))
        return str(image)

    def save_label(self, image_id: str, label_filename: str, label_tag: str, label_info: dict) -> str:
        """A submitted label is kept here first, and then sent to the archive as a DICOM SEG."""
        self.image_file(image_id)
        StudiesFolder.save_label(self, image_id, label_filename, label_tag, label_info)
        if label_tag == FINAL and (segments := self._segments(label := self.get_label_uri(image_id, FINAL))):
            segmentation = Path(nifti_to_dicom_seg(str(self.folder / image_id), label, segments))
            try:
                dicom_web_upload_dcm(str(segmentation), self._client)
            except (OSError, RequestException) as error:
                raise InputError(
                    f"The label is kept as {label}, but is not in the archive: {error}"
                ) from error
            finally:
                segmentation.unlink(missing_ok=True)
        return image_id

    def _segments(self, label: str) -> list[dict[str, Any]]:
        """Left to itself, MONAI Label codes every segment as a spleen."""
        held = np.unique(SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(label)))
        attributes = [
            {
                "labelID": value,
                "SegmentLabel": name,
                "SegmentDescription": name,
                "SegmentAlgorithmType": "SEMIAUTOMATIC",
                "SegmentAlgorithmName": "MONAI Label",
                "SegmentedPropertyCategoryCodeSequence": TISSUE,
                "SegmentedPropertyTypeCodeSequence": TISSUE,
            }
            for value, name in enumerate(self.structures, 1)
            if value in held
        ]
        return [{"model_name": "Submitted label", "segmentAttribute": each} for each in attributes]
