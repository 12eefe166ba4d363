"""Volumes and loops in each format, against ITK's reading of the same files."""

import highdicom
import nibabel
import numpy as np
import pydicom
import pytest
import SimpleITK
import tifffile

from monai_shapes import InputError
from monai_shapes.data.dataset import find_images
from monai_shapes.data.formats.reading import read_scan
from monai_shapes.data.formats.writing import write_mask
from tests.volumes.makers import (
    AXIAL,
    OBLIQUE,
    SPACING,
    as_bytes,
    blob,
    save_cine,
    save_itk,
    save_series,
    save_video,
    tissue,
)

VOXELS = tissue(blob())
LEGACY = {"ImageType": ["ORIGINAL", "PRIMARY", "AXIAL"], "ReferringPhysicianName": "", "Manufacturer": "m"}
LEGACY |= {"AcquisitionDate": "20200101", "AcquisitionTime": "120000"}


def assert_mask_lies_on(image, scan, tmp_path):
    write_mask(blob(), scan, tmp_path / "mask.nii.gz")
    mask = SimpleITK.ReadImage(tmp_path / "mask.nii.gz")
    np.testing.assert_array_equal(SimpleITK.GetArrayFromImage(mask), blob())
    for part in ("GetOrigin", "GetSpacing", "GetDirection"):
        np.testing.assert_allclose(getattr(mask, part)(), getattr(image, part)(), atol=1e-3)


@pytest.mark.parametrize("suffix", [".nii", ".nii.gz", ".nrrd", ".nhdr", ".mha", ".mhd"])
def test_a_volume_file_keeps_its_voxels_and_its_place(tmp_path, suffix):
    scan = read_scan(path := save_itk(tmp_path / f"v{suffix}", VOXELS, cosines=OBLIQUE))
    np.testing.assert_array_equal(scan.pixels, VOXELS)
    assert (scan.stack, scan.spacing) == ("volume", pytest.approx(SPACING))
    assert_mask_lies_on(SimpleITK.ReadImage(path), scan, tmp_path)


@pytest.mark.parametrize("cosines", [AXIAL, OBLIQUE, (0, 1, 0, 0, 0, -1)])
def test_a_series_is_sorted_by_position_as_itk_sorts_it(tmp_path, cosines):
    save_series(tmp_path / "s", VOXELS, cosines=cosines)
    scan = read_scan(tmp_path / "s")
    np.testing.assert_array_equal(scan.pixels, VOXELS)
    files = SimpleITK.ImageSeriesReader.GetGDCMSeriesFileNames(str(tmp_path / "s"))
    assert_mask_lies_on(SimpleITK.ReadImage(files), scan, tmp_path)


def test_series_in_one_folder_are_told_apart(tmp_path):
    save_series(folder := tmp_path / "study", VOXELS, number=2)
    save_series(folder, VOXELS[::-1].copy(), number=5)
    save_series(folder, VOXELS[:1], number=1, cosines=OBLIQUE)  # a localiser
    images = find_images(folder, series=True)
    assert list(images) == ["study_series2", "study_series5"]
    np.testing.assert_array_equal(read_scan(images["study_series5"]).pixels, VOXELS[::-1])
    with pytest.raises(InputError, match=r"name one of the DICOM series.*study_series2"):
        read_scan(folder)


@pytest.mark.parametrize(
    ("heights", "cause"),
    [
        ([0, 3, 6, 12, 15, 18], r"1 slice\(s\) are missing: IM\d+.dcm and IM\d+.dcm are 6 mm apart"),
        ([0, 3, 6, 9, 13.5, 18], "unevenly spaced"),
        ([0, 3, 3, 6, 9], "lie at one position"),
    ],
)
def test_slices_that_fill_no_even_grid_are_named(tmp_path, heights, cause):
    save_series(tmp_path, VOXELS, heights=heights)
    with pytest.raises(InputError, match=cause):
        read_scan(tmp_path)


def test_a_tilted_gantry_puts_each_slice_of_the_mask_where_its_image_lies(tmp_path):
    files = save_series(tmp_path / "s", VOXELS, tilt=0.3)
    scan = read_scan(tmp_path / "s")
    assert scan.spacing == pytest.approx(SPACING)
    write_mask(blob(), scan, tmp_path / "mask.nii.gz")
    for index, file in enumerate(files):
        corner = nibabel.load(tmp_path / "mask.nii.gz").affine @ [0, 0, index, 1]
        stated = pydicom.dcmread(file).ImagePositionPatient
        np.testing.assert_allclose(corner[:3] * [-1, -1, 1], stated, atol=1e-3)
    assert SimpleITK.ReadImage(tmp_path / "mask.nii.gz").GetSize() == VOXELS.shape[::-1]


def test_enhanced_dicom_is_a_volume(tmp_path):
    slices = list(map(pydicom.dcmread, save_series(tmp_path / "s", VOXELS, cosines=OBLIQUE, **LEGACY)))
    uids = highdicom.UID(), 1, highdicom.UID(), 1
    highdicom.legacy.LegacyConvertedEnhancedMRImage(slices, *uids).save_as(tmp_path / "one.dcm")
    scan = read_scan(tmp_path / "one.dcm")
    write_mask(scan.pixels > 400, scan, tmp_path / "mask.nii.gz")
    image = SimpleITK.ReadImage([each.filename for each in slices])
    laid = SimpleITK.Resample(
        SimpleITK.ReadImage(tmp_path / "mask.nii.gz"), image, interpolator=SimpleITK.sitkNearestNeighbor
    )
    np.testing.assert_array_equal(SimpleITK.GetArrayFromImage(laid), blob())


def test_a_loop_and_its_mask_stay_loops(tmp_path):
    save_series(tmp_path / "phases", VOXELS, heights=np.zeros(len(VOXELS)))
    for path in (save_cine(tmp_path / "cine.dcm", as_bytes(VOXELS)), tmp_path / "phases"):
        write_mask(blob(), scan := read_scan(path), tmp_path / "mask.nii.gz")
        for own in (scan, read_scan(tmp_path / "mask.nii.gz")):
            assert (own.stack, own.shape, own.spacing) == ("loop", VOXELS.shape, pytest.approx(SPACING[1:]))
        assert SimpleITK.ReadImage(tmp_path / "mask.nii.gz").GetSize() == VOXELS.shape[::-1]


@pytest.mark.parametrize("suffix", [".avi", ".mp4"])
def test_a_video_gives_its_frames_and_a_truncated_one_is_refused(tmp_path, suffix):
    scan = read_scan(path := save_video(tmp_path / f"loop{suffix}", blob() * np.uint8(200)))
    grey = scan.pixels.reshape(*scan.shape, -1).mean(-1)
    assert scan.stack == "loop"
    assert np.mean((grey > 100) != blob()) < 0.002
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(InputError, match=f"loop{suffix}.*truncated"):
        read_scan(path)


def test_tiff_stacks_have_imagejs_spacing_or_none(tmp_path):
    stated = {"axes": "ZYX", "spacing": 3, "unit": "um"}
    tifffile.imwrite(
        tmp_path / "a.tif", VOXELS.view(np.uint16), imagej=True, resolution=(2, 4), metadata=stated
    )
    for pixels in VOXELS:
        tifffile.imwrite(tmp_path / "b.tif", pixels, append=True)
    for name, spacing in (("a.tif", pytest.approx((0.003, 0.00025, 0.0005))), ("b.tif", None)):
        np.testing.assert_array_equal((scan := read_scan(tmp_path / name)).pixels, VOXELS)
        assert (scan.stack, scan.spacing) == ("volume", spacing)


def test_channels_come_as_a_fourth_axis_or_as_files(tmp_path):
    both = np.stack([VOXELS, VOXELS // 2], -1)
    nibabel.save(nibabel.Nifti1Image(both.transpose(2, 1, 0, 3), np.eye(4)), tmp_path / "both.nii.gz")
    for index in range(2):
        save_itk(tmp_path / f"case_{index:04}.nii.gz", both[..., index])
    for scan in (read_scan(tmp_path / "both.nii.gz"), read_scan(tmp_path / "case_0000.nii.gz", files=2)):
        np.testing.assert_array_equal(scan.pixels, both)
