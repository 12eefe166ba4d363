"""Small volumes, series, loops and annotations, written without the package's help."""

import cv2
import highdicom
import nibabel
import numpy as np
import pydicom
import SimpleITK
from pydicom.sr.codedict import codes
from pydicom.uid import generate_uid

from monai_shapes.data.plan import Plan
from monai_shapes.prediction.predictor import Predictor

SHAPE, SPACING, ORIGIN = (9, 40, 56), (3.0, 0.8, 0.6), np.array([-20.0, 11.0, 35.0])
AXIAL = (1, 0, 0, 0, 1, 0)
OBLIQUE = (0.8, 0.6, 0, -0.48, 0.64, -0.6)
BRIGHT = 600


def blob(seed=0, shape=SHAPE):
    """An ellipsoid off the centre, so that no flip leaves it in place."""
    centre = np.array([0.4, 0.35, 0.6]) + np.random.default_rng(seed).uniform(-0.05, 0.05, 3)
    places = (np.moveaxis(np.indices(shape), 0, -1) + 0.5) / shape
    return (((places - centre) / [0.3, 0.2, 0.25]) ** 2).sum(-1) < 1


def tissue(mask, seed=0):
    """Noise, in which the mask is bright."""
    return (np.random.default_rng(seed).integers(0, 200, mask.shape) + BRIGHT * (mask > 0)).astype(np.int16)


def thresholding(**plan):
    """A Predictor that marks what is bright in a view's middle channel."""

    def engine(views):
        return views[None, :, views.shape[1] // 2][:, :, None].astype(np.float32) / 255

    fields = {"grid": (64, 64), "channels": 1, "stack": "volume", "window": (0, BRIGHT + 200)} | plan
    return Predictor(engine=engine, plan=Plan(**fields), structures=["organ"])


def save_itk(path, voxels, spacing=SPACING, cosines=AXIAL):
    image = SimpleITK.GetImageFromArray(voxels.astype(np.uint8) if voxels.dtype == bool else voxels)
    across, down = np.reshape(cosines, (2, 3))
    image.SetDirection(np.column_stack([across, down, np.cross(across, down)]).ravel().tolist())
    image.SetSpacing(spacing[::-1])
    image.SetOrigin(ORIGIN)
    path.parent.mkdir(parents=True, exist_ok=True)
    SimpleITK.WriteImage(image, path)
    return path


def read_itk(path):
    return SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(path))


def _header(sop_class, modality, patient):
    header = pydicom.Dataset()
    header.SOPClassUID, header.SOPInstanceUID, header.Modality = sop_class, generate_uid(), modality
    header.PatientID, header.PatientName, header.PatientSex, header.PatientBirthDate = patient, "A^B", "O", ""
    header.StudyInstanceUID = generate_uid(entropy_srcs=[patient, "study"])
    header.StudyDate, header.StudyTime, header.StudyID, header.AccessionNumber = "20200101", "1200", "1", ""
    return header


def save_series(folder, voxels, *, cosines=AXIAL, heights=None, tilt=0.0, number=2, patient="p", **more):
    """MR slices whose names and instance numbers follow no order. Returns the files, the lowest first."""
    across, down = np.reshape(cosines, (2, 3))
    heights = SPACING[0] * np.arange(len(voxels)) if heights is None else heights
    series, files = generate_uid(), []
    folder.mkdir(parents=True, exist_ok=True)
    for pixels, height, name in zip(voxels, heights, np.random.default_rng(0).permutation(999), strict=False):
        header = _header(pydicom.uid.MRImageStorage, "MR", patient)
        header.SeriesInstanceUID, header.SeriesNumber, header.InstanceNumber = series, number, int(name)
        header.FrameOfReferenceUID = generate_uid(entropy_srcs=[patient, "frame"])
        header.set_pixel_data(pixels, "MONOCHROME2", 16)
        position = ORIGIN + height * (np.cross(across, down) + tilt * down)
        header.ImagePositionPatient, header.ImageOrientationPatient = position.round(4).tolist(), [*cosines]
        header.PixelSpacing, header.SliceThickness = [*SPACING[1:]], SPACING[0]
        header.update(more)
        files.append(folder / f"IM{number}{name:03}.dcm")
        header.save_as(files[-1], enforce_file_format=True)
    return files


def save_cine(path, frames, *, patient="p"):
    """An ultrasound loop in one DICOM file."""
    header = _header(pydicom.uid.UltrasoundMultiFrameImageStorage, "US", patient)
    header.SeriesInstanceUID, header.FrameTime, header.PixelSpacing = generate_uid(), 33, [*SPACING[1:]]
    header.set_pixel_data(frames, "MONOCHROME2", 8)
    path.parent.mkdir(parents=True, exist_ok=True)
    header.save_as(path, enforce_file_format=True)
    return path


def save_video(path, frames):
    path.parent.mkdir(parents=True, exist_ok=True)
    codec = cv2.VideoWriter.fourcc(*("mp4v" if path.suffix == ".mp4" else "MJPG"))
    video = cv2.VideoWriter(str(path), codec, 30, frames.shape[:0:-1])
    for frame in frames:
        video.write(cv2.cvtColor(frame, cv2.COLOR_GRAY2BGR))
    video.release()
    return path


def as_bytes(voxels):
    return (voxels // 4).astype(np.uint8)


def save_seg(path, files, masks, kind="BINARY"):
    segments = [
        highdicom.seg.SegmentDescription(number, name, codes.SCT.Tissue, codes.SCT.Tissue, "MANUAL")
        for number, name in enumerate(masks, 1)
    ]
    sources, pixels = list(map(pydicom.dcmread, files)), np.stack(list(masks.values()), -1)
    path.parent.mkdir(parents=True, exist_ok=True)
    uids = generate_uid(), 9, generate_uid(), 1
    highdicom.seg.Segmentation(sources, pixels, kind, segments, *uids, "m", "m", "1", "1").save_as(path)
    return path


def save_rtstruct(path, files, regions):
    """`regions` gives each name its contours: the index of a slice, and corners as columns and rows."""

    def item(**attributes):
        (dataset := pydicom.Dataset()).update(attributes)
        return dataset

    def contour(index, corners):
        source = pydicom.dcmread(files[index])
        steps = np.reshape(source.ImageOrientationPatient, (2, 3)) * np.array(SPACING[:0:-1])[:, None]
        points = np.array(source.ImagePositionPatient) + np.array(corners) @ steps
        return item(
            ContourGeometricType="CLOSED_PLANAR",
            NumberOfContourPoints=len(points),
            ContourData=points.round(4).ravel().tolist(),
        )

    first = pydicom.dcmread(files[0])
    header = _header(pydicom.uid.RTStructureSetStorage, "RTSTRUCT", first.PatientID)
    study = item(RTReferencedSeriesSequence=[item(SeriesInstanceUID=first.SeriesInstanceUID)])
    header.ReferencedFrameOfReferenceSequence = [item(RTReferencedStudySequence=[study])]
    header.StructureSetROISequence = [item(ROINumber=n, ROIName=name) for n, name in enumerate(regions, 1)]
    header.ROIContourSequence = [
        item(ReferencedROINumber=n, ContourSequence=[contour(*each) for each in own])
        for n, own in enumerate(regions.values(), 1)
    ]
    header.ensure_file_meta()
    header.file_meta.TransferSyntaxUID = pydicom.uid.ImplicitVRLittleEndian
    path.parent.mkdir(parents=True, exist_ok=True)
    header.save_as(path, enforce_file_format=True)
    return path


def save_hearts(folder, patients=6, shape=(6, 48, 56)):
    """As the ACDC challenge lays out its short-axis MRI: two labelled phases, beside the whole cine."""
    _, y, x = np.indices(shape)
    taper = np.clip(np.sin(np.linspace(0, 2.4, shape[0])), 0, 1)[:, None, None]
    for number in range(1, patients + 1):
        random, name = np.random.default_rng(number), f"patient{number:03}"
        (home := folder / name).mkdir(parents=True)
        (home / "Info.cfg").write_text("ED: 1\nES: 12\nGroup: NOR\n")
        row, column = np.array(shape[1:]) / 2 + random.uniform(-4, 4, 2)
        radius, volumes = np.hypot(y - row, x - column), {}
        for phase, size in (("frame01", 9), ("frame12", 6)):
            beside = np.hypot(y - row, x - column + 13) < size * taper
            labels = np.select([radius < size * taper, radius < (size + 4) * taper, beside], [3, 2, 1])
            image = np.array([60, 170, 20, 230])[labels] + random.integers(0, 40, shape)
            volumes |= {phase: image.astype(np.int16).T, f"{phase}_gt": labels.astype(np.uint8).T}
        volumes["4d"] = np.stack([volumes["frame01"], volumes["frame12"]] * 3, -1)
        for ending, voxels in volumes.items():
            volume = nibabel.Nifti1Image(voxels, np.diag([-1.5, -1.5, 10, 1]))
            nibabel.save(volume, home / f"{name}_{ending}.nii.gz")
    return folder
