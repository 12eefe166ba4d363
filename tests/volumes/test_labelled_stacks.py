"""Data sets of volumes and loops: their layouts, their masks, and which slices are labelled."""

import json
import subprocess
import sys
from pathlib import Path

import nibabel
import numpy as np
import pytest
import SimpleITK

from monai_shapes import GridDataset, InputError, assign_folds, draw_plan, open_dataset
from monai_shapes.data.formats.dicom_seg import write_dicom_seg
from monai_shapes.data.formats.reading import read_scan
from tests.data.makers import masks_of, save
from tests.volumes.makers import (
    AXIAL,
    OBLIQUE,
    SHAPE,
    as_bytes,
    blob,
    save_cine,
    save_hearts,
    save_itk,
    save_rtstruct,
    save_seg,
    save_series,
    save_video,
    tissue,
)


def volumes(folder, masks, **geometry):
    for index, mask in enumerate(masks):
        save_itk(folder / "images" / f"v{index}.nii.gz", tissue(blob(index, mask.shape), index), **geometry)
        save_itk(folder / "masks" / f"v{index}.nii.gz", mask, **geometry)
    return folder


def series(folder, index, **options):
    return save_series(folder, tissue(blob(index), index), patient=f"p{index}", **options)


def test_cardiac_folders_work_as_they_are_and_keep_a_patient_in_one_fold(tmp_path):
    data = open_dataset(save_hearts(tmp_path / "training"))
    assert [case.name for case in data.cases[:2]] == ["patient001_frame01", "patient001_frame12"]
    assert (len(data.cases), len(data.structures), data.cases[0].spacing) == (12, 3, (10, 1.5, 1.5))
    splits = assign_folds(data, folds=3, split="grouped", split_seed=0)
    assert splits.groupby(splits["case"].str[:10])["fold"].nunique().tolist() == [1] * 6
    plan = draw_plan(data)
    assert (plan.slicing(*data.cases[0].dimensions).axis, plan.neighbours, plan.exclusive) == (0, 0, True)


@pytest.mark.parametrize(
    ("spacing", "axis", "neighbours"), [((5, 1, 1), 0, 0), ((1, 1, 3), 2, 1), ((1, 1.4, 1), 1, 2)]
)
def test_the_plan_takes_the_sharpest_plane_and_neighbours_that_are_close(tmp_path, spacing, axis, neighbours):
    data = open_dataset(volumes(tmp_path, [blob(i, (20, 24, 28)) for i in range(2)], spacing=spacing))
    plan = draw_plan(data)
    assert (plan.slicing(*data.cases[0].dimensions).axis, plan.channels) == (axis, 2 * neighbours + 1)


def test_a_mask_stored_in_another_orientation_is_laid_on_its_volume(tmp_path):
    path = volumes(tmp_path, [blob(0), blob(1)]) / "masks" / "v0.nii.gz"
    SimpleITK.WriteImage(SimpleITK.DICOMOrient(SimpleITK.ReadImage(path), "IRA"), path)
    np.testing.assert_array_equal(
        open_dataset(tmp_path).read_masks(open_dataset(tmp_path).cases[0])[0], blob()
    )


def test_series_are_paired_with_nifti_masks_by_their_folders(tmp_path):
    for index in range(2):
        series(tmp_path / "images" / f"case{index}", index, cosines=OBLIQUE)
        save_itk(tmp_path / "masks" / f"case{index}.nii.gz", blob(index), cosines=OBLIQUE)
    np.testing.assert_array_equal(masks_of(open_dataset(tmp_path), 1)["foreground"], blob(1))


@pytest.mark.parametrize("kind", ["BINARY", "FRACTIONAL", "LABELMAP"])
def test_a_seg_finds_its_series_whatever_its_name(tmp_path, kind):
    for index in range(2):
        masks = {"Liver": blob(index), "Spleen": ~blob(index) & blob(index)[:, ::-1]}
        files = series(tmp_path / f"scan{index}", index, cosines=OBLIQUE)
        save_seg(tmp_path / "annotations" / f"{1 - index}.dcm", files, masks, kind)
    found = masks_of(open_dataset(tmp_path), 1)
    np.testing.assert_array_equal([found["liver"], found["spleen"]], list(masks.values()))


def test_a_seg_that_dcmqi_wrote_is_read(tmp_path):
    code = {"CodeValue": "85756007", "CodingSchemeDesignator": "SCT", "CodeMeaning": "Tissue"}
    segment = {"labelID": 1, "SegmentLabel": "Organ", "SegmentAlgorithmType": "MANUAL"}
    segment |= {"SegmentedPropertyCategoryCodeSequence": code, "SegmentedPropertyTypeCodeSequence": code}
    about = {"ContentCreatorName": "A", "SeriesNumber": "9", "InstanceNumber": "1", "SeriesDescription": "a"}
    (tmp_path / "about.json").write_text(json.dumps(about | {"segmentAttributes": [[segment]]}))
    for index in range(2):
        series(home := tmp_path / "data" / f"scan{index}", index, cosines=OBLIQUE)
        mask = save_itk(tmp_path / "mask.nrrd", blob(index).astype(np.int16), cosines=OBLIQUE)
        inputs = "--inputImageList", mask, "--inputDICOMDirectory", home, "--inputMetadata", "about.json"
        program = Path(sys.executable).with_name("itkimage2segimage")
        subprocess.run([program, *inputs, "--outputDICOM", home / "seg.dcm"], cwd=tmp_path, check=True)
    np.testing.assert_array_equal(masks_of(open_dataset(tmp_path / "data"), 1)["organ"], blob(1))


@pytest.mark.parametrize("cosines", [AXIAL, OBLIQUE])
def test_an_rtstruct_fills_the_pixels_whose_centres_it_encloses(tmp_path, cosines):
    def rectangle(left, top, right, bottom):
        return np.array([[left, top], [right, top], [right, bottom], [left, bottom]]) - 0.5

    contours = [(index, rectangle(8, 4, 30, 20)) for index in (2, 3, 4)] + [(3, rectangle(12, 8, 16, 10))]
    expected = np.zeros(SHAPE, bool)
    expected[2:5, 4:20, 8:30], expected[3, 8:10, 12:16] = True, False
    for index in range(2):
        files = series(tmp_path / f"scan{index}", index, cosines=cosines)
        save_rtstruct(tmp_path / f"scan{index}" / "RS.dcm", files, {"GTV": contours})
    np.testing.assert_array_equal(masks_of(open_dataset(tmp_path))["gtv"], expected)


def test_an_annotation_without_its_series_is_named(tmp_path):
    for index in range(2):
        files = series(tmp_path / f"scan{index}", index)
        save_seg(tmp_path / f"seg{index}.dcm", files, {"organ": blob(index)})
    for file in files:
        file.unlink()
    with pytest.raises(InputError, match=r"seg1\.dcm: the series that it refers to is not here"):
        open_dataset(tmp_path)


def test_masks_on_every_fourth_slice_raise_a_question_and_the_others_are_never_drawn(tmp_path):
    masks = [blob(i, (30, 24, 28)) & (np.arange(30) % 4 == 0)[:, None, None] for i in range(2)]
    with pytest.raises(InputError, match=r"v0.nii.gz.*What are the others(.|\n)*--empty_slices unlabelled"):
        open_dataset(volumes(tmp_path, masks))
    assert open_dataset(tmp_path, empty_slices="background").cases[0].labelled is None
    data = open_dataset(tmp_path, empty_slices="unlabelled")
    assert list(data.cases[0].labelled.indices) == np.flatnonzero(masks[0].any((1, 2))).tolist()
    dataset = GridDataset(data=[0, 1], source=data, plan=draw_plan(data))
    labels = [dataset[index]["label"] for index in range(60)]
    assert all(label.min() == 0 and label.max() == 1 for label in labels)


def test_half_of_the_slices_are_drawn_on_a_structure_however_few_hold_it(tmp_path):
    mask = np.zeros((40, 24, 28), bool)
    mask[10:12, 5:15, 5:15] = True
    data = open_dataset(volumes(tmp_path, [mask, mask]))
    dataset = GridDataset(data=[0, 1], source=data, plan=draw_plan(data), fixed=True)
    assert 0.4 < np.mean([dataset[index]["label"].any() for index in range(300)]) < 0.65


@pytest.mark.parametrize("name", ["masks/loop{case}_{frame:03}.png", "masks/loop{case}/frame_{frame}.png"])
def test_a_loop_is_labelled_on_the_frames_that_have_masks(tmp_path, name):
    for case in range(2):
        save_video(tmp_path / "videos" / f"loop{case}.avi", as_bytes(tissue(blob(case), case)))
        for frame in (2, 5):
            save(tmp_path / name.format(case=case, frame=frame), blob(case)[frame] * np.uint8(255))
    with pytest.raises(InputError, match="--first_frame 0"):
        open_dataset(tmp_path)
    data = open_dataset(tmp_path, first_frame=1)
    case = data.cases[1]
    assert case.frames.indices == (1, 4)
    np.testing.assert_array_equal(data.read_masks(case)[0, 4], blob(1)[5])
    assert data.read_ignored(case).all((1, 2)).tolist() == [frame not in (1, 4) for frame in range(9)]


def test_a_dicom_loop_takes_a_seg_of_two_frames(tmp_path):
    for index in range(2):
        path = save_cine(tmp_path / f"{index}.dcm", as_bytes(tissue(blob(index), index)), patient=f"p{index}")
        mask = blob(index) & np.isin(range(9), (2, 5))[:, None, None]
        write_dicom_seg({"ventricle": mask}, read_scan(path), tmp_path / f"seg{index}.dcm")
    with pytest.raises(InputError, match="only those at 2, 5 hold a mask"):
        open_dataset(tmp_path)
    np.testing.assert_array_equal(
        masks_of(open_dataset(tmp_path, empty_slices="unlabelled"), 1)["ventricle"], mask
    )


def test_a_table_gives_the_spacing_of_volumes_that_state_none(tmp_path):
    for index in range(2):
        for name, voxels in (
            (f"v{index}", tissue(blob(index), index)),
            (f"m{index}", blob(index) * np.uint8(1)),
        ):
            nibabel.save(nibabel.Nifti1Image(voxels.T, np.eye(4)), tmp_path / f"{name}.nii")
    (table := tmp_path / "cases.csv").write_text("image,mask,spacing\nv0.nii,m0.nii,0.5\nv1.nii,m1.nii,0.5\n")
    with pytest.raises(InputError, match="needs `spacing_z`"):
        open_dataset(tmp_path)
    table.write_text("image,mask,spacing,spacing_z\nv0.nii,m0.nii,0.5,2\nv1.nii,m1.nii,0.5,2\n")
    assert open_dataset(tmp_path).cases[0].spacing == (2, 0.5, 0.5)


def test_a_seg_is_also_the_mask_of_a_single_image(tmp_path):
    for index in range(2):
        (file,) = save_series(
            tmp_path / "images", tissue(blob(index), index)[3:4], patient=f"p{index}", cosines=OBLIQUE
        )
        masks = {"liver": blob(index)[3:4], "spleen": blob(index)[3:4, ::-1]}
        save_seg(tmp_path / "masks" / f"c{index}.dcm", [file.rename(file.with_stem(f"c{index}"))], masks)
    np.testing.assert_array_equal(masks_of(open_dataset(tmp_path), 1)["spleen"], masks["spleen"][0])
