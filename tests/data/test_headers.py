"""DICOM, NIfTI and NRRD headers mean what their standards say."""

import nibabel
import numpy as np
import pytest
import SimpleITK

from monai_shapes import Plan, draw_plan, open_dataset
from monai_shapes.data.cache import Views
from monai_shapes.data.formats.reading import content_hash, read_scan
from tests.data.makers import SHAPE, box, picture, save_dicom, save_nifti

LPS, RAS = np.diag([-1.0, -1, 1, 1]), np.eye(4)


def view(path, window=None):
    return Plan(grid=SHAPE, channels=1, window=window, dicom_rules=True).view(read_scan(path))[0]


@pytest.mark.parametrize(
    ("padding", "tags"),
    [
        (4095, {"PixelPaddingValue": 4095}),
        (4000, {"PixelPaddingValue": 4095, "PixelPaddingRangeLimit": 3900}),
    ],
)
def test_padding_is_dark_and_does_not_set_the_contrast(tmp_path, padding, tags):
    pixels = picture().astype(np.uint16)
    pixels[20:] = padding
    shown = view(save_dicom(tmp_path / "a.dcm", pixels, bits=12, **tags))
    assert not shown[20:].any()
    np.testing.assert_allclose(shown[:20], picture()[:20], atol=4)


def test_monochrome1_is_inverted_after_the_rescale_and_the_window(tmp_path):
    tags = {"RescaleSlope": 2, "RescaleIntercept": -100, "photometric": "MONOCHROME1"}
    shown = view(save_dicom(tmp_path / "a.dcm", picture(), **tags), window=(0, 255))
    np.testing.assert_allclose(shown, 255 - np.clip(2.0 * picture() - 100, 0, 255), atol=1)


@pytest.mark.parametrize(
    ("tags", "spacing"),
    [
        ({"NominalScannedPixelSpacing": [0.1, 0.2]}, (0.1, 0.2)),
        ({"ImagerPixelSpacing": [0.3, 0.6], "EstimatedRadiographicMagnificationFactor": 1.5}, (0.2, 0.4)),
        ({"PixelSpacing": [0.5, 0.5], "ImagerPixelSpacing": [0.6, 0.6]}, (0.5, 0.5)),
        ({"PixelSpacing": [0, 0]}, None),
    ],
)
def test_dicom_spacing_is_in_the_patient(tmp_path, tags, spacing):
    assert read_scan(save_dicom(tmp_path / "a.dcm", picture(), **tags)).spacing == pytest.approx(spacing)


@pytest.mark.parametrize(
    ("unit", "step", "spacing"),
    [("micron", 250, (0.25, 0.25)), ("meter", 0.002, (2, 2)), ("mm", 1, (1, 1)), ("unknown", 1, None)],
)
def test_nifti_units_become_millimetres(tmp_path, unit, step, spacing):
    image = nibabel.Nifti1Image(picture().T, np.diag([step, step, step, 1]))
    image.header.set_xyzt_units(unit)
    nibabel.save(image, tmp_path / "a.nii")
    assert read_scan(tmp_path / "a.nii").spacing == pytest.approx(spacing)


def test_nrrd_units_become_millimetres(tmp_path):
    header = "NRRD0004\ntype: uint8\ndimension: 2\nspace dimension: 2\nsizes: 56 40\nencoding: raw\n"
    header += 'space directions: (500,0) (0,250)\nspace units: "um" "um"\n\n'
    (tmp_path / "a.nrrd").write_bytes(header.encode() + picture().tobytes())
    assert read_scan(tmp_path / "a.nrrd").spacing == pytest.approx((0.25, 0.5))


def test_a_nifti_without_an_orientation_is_shown_as_in_itk(tmp_path):
    nibabel.save(nibabel.Nifti1Image(picture().T, None), tmp_path / "a.nii")
    scan = read_scan(tmp_path / "a.nii")
    assert scan.axes is None
    np.testing.assert_array_equal(
        scan.pixels, SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(tmp_path / "a.nii"))
    )


def test_mixed_lps_and_ras_files_agree_on_left_and_right_and_come_back_on_their_own_grids(tmp_path):
    for index, affine in enumerate([LPS, LPS, RAS]):
        for folder, pixels in (("images", picture(index)), ("masks", box(1))):
            stored = pixels[::-1, ::-1] if affine is RAS else pixels
            save_nifti(tmp_path / folder / f"c{index}.nii.gz", stored.T[..., None], affine)
    data = open_dataset(tmp_path)
    views = Views(data, plan := draw_plan(data))
    for row, case in enumerate(data.cases):
        np.testing.assert_array_equal(views[row][1], views[0][1])
        back = plan.masks(views[row][1].astype(np.float32), data.read_scan(case))
        np.testing.assert_array_equal(back, data.read_masks(case))
    copy = save_nifti(tmp_path / "copy.nii", picture(2).T[..., None].astype(np.float32), LPS)
    assert content_hash(read_scan(copy)) == content_hash(data.read_scan(data.cases[2]))
