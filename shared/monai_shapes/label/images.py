"""An image as MONAI Label's clients address it: by column, row and slice of the stored pixels."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from tempfile import NamedTemporaryFile

import numpy as np
import SimpleITK

from ..data.formats.reading import image_suffix, read_scan
from ..data.formats.scan import LPS_TO_RAS, Geometry, Scan, as_stored
from ..errors import InputError
from ..prediction.predictor import Prediction, Predictor
from ..transforms.native import LabelMapd

ANSWER_FORMATS = (".png", ".nii.gz", ".nii", ".nrrd", ".seg.nrrd", ".mha", ".tif", ".tiff")


@dataclass(frozen=True)
class StudyImage:
    slices: list[Scan]
    geometry: Geometry | None

    @property
    def shape(self) -> tuple[int, ...]:
        """Slices, rows and columns."""
        first = self.slices[0]
        return len(self.slices), *as_stored(first.pixels, first.orientation).shape[:2]

    def label_map(self, predictor: Predictor) -> np.ndarray:
        maps = (LabelMapd()({"scan": s, "masks": predicted(predictor, s).stack})["pred"] for s in self.slices)
        return np.stack([each.T.reshape(self.shape[1:]) for each in maps])

    def write(self, labels: np.ndarray, suffix: str | None = None, *, compress: bool = False) -> Path:
        """A temporary file of a label map of this `shape`."""
        suffix = suffix or (".nii.gz" if self.geometry else ".png")
        if suffix not in ANSWER_FORMATS or (suffix == ".png" and len(labels) > 1):
            raise InputError(f"This mask cannot be sent as {suffix}. Ask for .nrrd or .nii.gz.")
        if self.geometry is None or suffix == ".png":
            image = SimpleITK.GetImageFromArray(labels[0] if len(labels) == 1 else labels)
        else:
            image = SimpleITK.GetImageFromArray(labels.reshape((*self.geometry.shape, 1)[2::-1]))
            affine = LPS_TO_RAS @ self.geometry.affine
            spacing = np.linalg.norm(affine[:3, :3], axis=0)
            image.SetSpacing(spacing.tolist())
            image.SetDirection((affine[:3, :3] / spacing).ravel().tolist())
            image.SetOrigin(affine[:3, 3].tolist())
        with NamedTemporaryFile(suffix=suffix, delete=False) as file:
            SimpleITK.WriteImage(image, file.name, compress)
        return Path(file.name)


def open_image(path: Path) -> StudyImage:
    """The last few stay decoded, since every click names its image again."""
    return _opened(path, path.stat().st_ctime_ns)


def read_image(path: Path) -> StudyImage:
    try:
        scan = read_scan(path)
    except InputError as error:
        if "it is a volume" not in str(error) or image_suffix(path.name) not in (".nii", ".nii.gz", ".nrrd"):
            raise
        volume, affine = SimpleITK.ReadImage(path), np.eye(4)
        affine[:3, :3] = np.reshape(volume.GetDirection(), (3, 3)) * volume.GetSpacing()
        affine[:3, 3] = volume.GetOrigin()
        plane = Geometry((*volume.GetSize()[:2], 1), LPS_TO_RAS @ affine)
        slices = [Scan(pixels, plane.spacing, plane) for pixels in SimpleITK.GetArrayFromImage(volume)]
        return StudyImage(slices, Geometry(volume.GetSize(), plane.affine))
    return StudyImage([scan], scan.geometry)


def predicted(predictor: Predictor, scan: Scan) -> Prediction:
    (result,) = predictor.predict_each([scan], lambda scan: scan, lambda _, prediction: prediction)
    if isinstance(result, InputError):
        raise result
    return result


@lru_cache(maxsize=4)
def _opened(path: Path, changed: int) -> StudyImage:
    return read_image(path)
