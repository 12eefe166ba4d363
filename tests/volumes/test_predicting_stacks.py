"""The way in and out for volumes and loops, with a threshold in place of a network."""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pydicom
import pytest
import SimpleITK

from monai_shapes import InputError
from monai_shapes.prediction.folder import image_datalist, predict_folder
from monai_shapes.prediction.spacing import given_spacing
from monai_shapes.prediction.writer import PredictionWriter
from tests.volumes.makers import (
    OBLIQUE,
    SPACING,
    as_bytes,
    blob,
    read_itk,
    save_cine,
    save_hearts,
    save_itk,
    save_series,
    thresholding,
    tissue,
)

MASK, VOXELS = blob(), tissue(blob())
NATIVE = {"grid": (32, 32), "scale": 1.0}


def predict(predictor, images, output, **options):
    saving = {"save_probabilities": False, "save_contours": False} | options
    writer = PredictionWriter(output_dir=output, structures=predictor.structures, **saving)
    found = image_datalist(images, output, series=True)
    predict_folder(predictor, {item["case"]: item["image"] for item in found}, writer)
    return output


@pytest.mark.parametrize("orientation", ["LPS", "RAI", "PIR", "SLA"])
@pytest.mark.parametrize("plane", ["axial", "coronal", "sagittal"])
def test_a_mask_returns_to_its_voxels_however_the_file_is_stored_and_sliced(tmp_path, orientation, plane):
    path = save_itk(tmp_path / "v.nii.gz", VOXELS, spacing=(1, 1, 1))
    SimpleITK.WriteImage(SimpleITK.DICOMOrient(SimpleITK.ReadImage(path), orientation), path)
    predictor = thresholding(plane=plane, neighbours=1, channels=3, axes=["PL", "IL", "IP"], **NATIVE)
    result = predictor.predict(path)
    np.testing.assert_array_equal(result.masks["organ"], read_itk(path) > 400)
    np.testing.assert_allclose(result.probabilities["organ"], read_itk(path) / 800, atol=0.003)
    usual = predictor.predict(save_itk(tmp_path / "usual.nii.gz", VOXELS, spacing=(1, 1, 1)))
    np.testing.assert_array_equal(result.view, usual.view)


def test_a_network_of_single_images_sees_a_stacks_slices_as_it_would_each_alone():
    predictor = thresholding(stack=None, window=None)
    alone = [predictor.predict(pixels).masks["organ"] for pixels in VOXELS]
    assert np.mean(predictor.predict(VOXELS).masks["organ"] != alone) < 1e-3  # Half precision moves a few.


def test_one_scale_of_intensity_holds_for_a_volume():
    np.testing.assert_array_equal(thresholding(window=None, **NATIVE).predict(VOXELS).masks["organ"], MASK)


def test_an_array_is_measured_with_the_spacing_given():
    predictor = thresholding(**NATIVE)
    volume = predictor.predict(VOXELS, spacing=SPACING).measurements["volume_ml"].item()
    assert volume == pytest.approx(MASK.sum() * np.prod(SPACING) / 1000)
    assert replace(predictor, spacing_of=given_spacing([*SPACING])).predict(VOXELS).scan.spacing == SPACING
    with pytest.raises(InputError, match=r"needs \[slices, rows, columns\]"):
        replace(predictor, spacing_of=given_spacing(0.5)).predict(VOXELS)


def test_a_folder_of_series_and_loops_gives_a_file_for_each(tmp_path):
    save_series(tmp_path / "in" / "scan", VOXELS, cosines=OBLIQUE)
    save_cine(tmp_path / "in" / "cine.dcm", as_bytes(VOXELS))
    for _ in range(2):
        out = predict(thresholding(window=None, **NATIVE), tmp_path / "in", tmp_path / "out")
    assert sorted(path.name for path in (out / "organ").iterdir()) == ["cine.nii.gz", "scan.nii.gz"]
    for path in (out / "organ").iterdir():
        np.testing.assert_array_equal(read_itk(path), MASK)
    table = pd.read_csv(out / "measurements.csv")
    loop = table[table["case"] == "cine"]
    assert loop["frame"].tolist() == list(range(9))
    np.testing.assert_allclose(loop["area"], MASK.sum((1, 2)) * 0.8 * 0.6, rtol=1e-4)
    assert table["volume_ml"].dropna().item() == pytest.approx(MASK.sum() * np.prod(SPACING) / 1000, rel=1e-4)


def test_a_cardiac_folder_is_predicted_as_it_is(tmp_path):
    out = predict(thresholding(window=None), save_hearts(tmp_path / "in", patients=2), tmp_path / "out")
    assert len(list(out.glob("organ/patient00?_frame??.nii.gz"))) == len(list(out.glob("organ/*"))) == 4


def test_each_slice_has_a_contour_in_its_own_pixels(tmp_path):
    class Engine:
        __call__ = staticmethod(thresholding().engine)

        def contours(self, views):
            """The centre of what is bright."""
            centres = [np.argwhere(view[0] > 127).mean(0) if view.max() > 127 else [0, 0] for view in views]
            return (np.array(centres)[:, None, None, ::-1] + 0.5) / 64

    predictor = replace(thresholding(), engine=Engine(), with_contours=True)
    path = save_itk(tmp_path / "v.nii.gz", VOXELS, cosines=(1, 0, 0, 0, -1, 0))
    out = predict(predictor, path, tmp_path / "out", save_contours=True)
    slices = json.loads((out / "organ" / "v.json").read_text())["slices"]
    assert [each["index"] for each in slices] == np.flatnonzero(MASK.any((1, 2))).tolist()
    for each in slices:
        np.testing.assert_allclose(
            each["points_xy"][0], np.argwhere(MASK[each["index"]]).mean(0)[::-1], atol=0.5
        )


@pytest.fixture(scope="module")
def segs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("seg")
    files = save_series(folder / "in" / "scan", VOXELS, cosines=OBLIQUE)
    save_series(folder / "in" / "slice", VOXELS[3:4], patient="q")[0].rename(folder / "in" / "slice.dcm")
    save_cine(folder / "in" / "cine.dcm", as_bytes(VOXELS))
    return predict(
        thresholding(window=None, **NATIVE), folder / "in", folder / "out", output_format="dicom_seg"
    ), files


def test_dcmqi_finds_a_segs_voxels_where_the_series_has_them(segs, tmp_path):
    out, files = segs
    program = Path(sys.executable).with_name("segimage2itkimage")
    subprocess.run([program, "--inputDICOM", out / "scan.seg.dcm", "--outputDirectory", tmp_path], check=True)
    image, (read,) = SimpleITK.ReadImage(files), map(SimpleITK.ReadImage, tmp_path.glob("*.nrrd"))
    laid = SimpleITK.Resample(read, image, interpolator=SimpleITK.sitkNearestNeighbor)
    np.testing.assert_array_equal(SimpleITK.GetArrayFromImage(laid), MASK)
    (series,) = pydicom.dcmread(out / "scan.seg.dcm").ReferencedSeriesSequence
    referenced = {item.ReferencedSOPInstanceUID for item in series.ReferencedInstanceSequence}
    assert referenced == {pydicom.dcmread(file).SOPInstanceUID for file in files}


def test_a_loops_seg_names_the_frame_of_each_mask(segs):
    seg = pydicom.dcmread(segs[0] / "cine.seg.dcm")
    sources = [
        own.DerivationImageSequence[0].SourceImageSequence[0] for own in seg.PerFrameFunctionalGroupsSequence
    ]
    np.testing.assert_array_equal(
        seg.pixel_array, MASK[[source.ReferencedFrameNumber - 1 for source in sources]]
    )
    assert len(sources) == len(MASK)


@pytest.mark.parametrize("case", ["scan", "slice", "cine"])
def test_dciodvfy_finds_no_error_in_a_seg(segs, case):
    program = Path(sys.executable).with_name("dciodvfy")
    found = subprocess.run([program, segs[0] / f"{case}.seg.dcm"], capture_output=True, text=True).stderr
    assert "Segmentation" in found.splitlines()
    assert not [line for line in found.splitlines() if line.startswith("Error")]


def test_a_seg_needs_a_dicom_source(tmp_path):
    with pytest.raises(InputError, match=r"v\.nii: it is not DICOM"):
        predict(
            thresholding(), save_itk(tmp_path / "v.nii", VOXELS), tmp_path / "out", output_format="dicom_seg"
        )
