"""An image as MONAI Label's clients address it: by column, row and slice of the stored pixels."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path
from tempfile import NamedTemporaryFile

import numpy as np
import SimpleITK

from ..data.formats.reading import pixel_hash, read_scan
from ..data.formats.scan import LPS_TO_RAS, Scan, as_stored
from ..data.formats.writing import mask_suffix, result_geometry
from ..errors import InputError
from ..prediction.predictor import Predictor
from ..transforms.native import label_map

ANSWER_FORMATS = (".png", ".nii.gz", ".nii", ".nrrd", ".seg.nrrd", ".mha", ".tif", ".tiff")


@dataclass(frozen=True)
class StudyImage:
    scan: Scan

    @cached_property
    def key(self) -> str:
        """CVAT uploads the image anew with every click, so a file's name would not do."""
        return pixel_hash(self.scan.pixels)

    @property
    def shape(self) -> tuple[int, ...]:
        """Slices, rows and columns."""
        scan = self.scan
        return scan.shape if scan.stack else (1, *as_stored(scan.pixels, scan.orientation).shape[:2])

    def slice(self, index: int) -> Scan:
        if not (scan := self.scan).stack:
            return scan
        padding = None if scan.padding is None or scan.padding[index].all() else scan.padding[index]
        return replace(
            scan, pixels=scan.pixels[index], padding=padding, spacing=None, geometry=None, stack=None
        )

    def label_map(self, predictor: Predictor) -> np.ndarray:
        masks = predictor.masks(predictor.votes([predictor.view(self.scan)])[0].probabilities, self.scan)
        return as_stored(label_map(masks), self.scan.orientation).reshape(self.shape)

    def write(
        self,
        labels: np.ndarray,
        suffix: str | None = None,
        *,
        names: Iterable[str] = (),
        compress: bool = False,
    ) -> Path:
        """A temporary file of a label map of this `shape`. `names` are those of its values, from 1."""
        suffix, geometry = suffix or mask_suffix(self.scan), result_geometry(self.scan)
        if suffix not in ANSWER_FORMATS or (suffix == ".png" and len(labels) > 1):
            raise InputError(f"This mask cannot be sent as {suffix}. Ask for .nrrd or .nii.gz.")
        if geometry is None or suffix == ".png":
            image = SimpleITK.GetImageFromArray(labels[0])
        else:
            grid = self.shape if self.scan.stack else (*geometry.shape, 1)[2::-1]
            image, affine = SimpleITK.GetImageFromArray(labels.reshape(grid)), LPS_TO_RAS @ geometry.affine
            spacing = np.linalg.norm(affine[:3, :3], axis=0)
            image.SetSpacing(spacing.tolist())
            image.SetDirection((affine[:3, :3] / spacing).ravel().tolist())
            image.SetOrigin(affine[:3, 3].tolist())
        for index, name in enumerate(names if suffix == ".seg.nrrd" else ()):
            for key, value in {"ID": name, "Name": name, "LabelValue": index + 1, "Layer": 0}.items():
                image.SetMetaData(f"Segment{index}_{key}", str(value))
        with NamedTemporaryFile(suffix=suffix, delete=False) as file:
            SimpleITK.WriteImage(image, file.name, compress)
        return Path(file.name)


def open_image(path: Path) -> StudyImage:
    """The last few stay decoded, since every click names its image again."""
    return _opened(path, path.stat().st_ctime_ns)


@lru_cache(maxsize=4)
def _opened(path: Path, changed: int) -> StudyImage:
    return StudyImage(read_scan(path))
