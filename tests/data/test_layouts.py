import json
import logging

import numpy as np
import pytest
from PIL import Image

from monai_shapes.data.cache import cached_pixels
from monai_shapes.data.dataset import find_images, open_dataset
from monai_shapes.data.folds import assign_folds
from monai_shapes.errors import InputError
from tests.data.makers import box, pairs, picture, save, save_dicom, save_nifti


def names(data):
    return [case.name for case in data.cases]


def write(folder, *files):
    """Noise for the images, and a box for files whose path speaks of a mask."""
    for index, name in enumerate(files):
        is_mask = any(word in name.lower() for word in ("mask", "label", "seg", "_lesion"))
        save(folder / name, box() if is_mask else picture(index))
    return folder


@pytest.fixture
def busi(tmp_path):
    home = tmp_path / "Dataset_BUSI_with_GT"
    for kind in ("benign", "malignant", "normal"):
        write(home / kind, f"{kind} (1).png", f"{kind} (1)_mask.png")
    save(home / "benign" / "benign (1)_mask_1.png", np.roll(box(), 9, axis=1) > 0)
    save(home / "normal" / "normal (1)_mask.png", box(0))
    return home


def test_busi_merges_masks_and_says_that_normal_scans_are_left_out(busi, caplog):
    with caplog.at_level(logging.INFO, "monai_shapes"):
        data = open_dataset(busi.parent)
    assert (data.name, data.structures, names(data)) == ("BUSI", ["lesion"], ["benign (1)", "malignant (1)"])
    assert data.read_masks(data.cases[0]).sum() == 16 * (18 + 9)
    assert "1 normal scans are left out" in caplog.text
    assert len(open_dataset(busi, include_normal=True).cases) == 3


def test_inference_takes_a_layouts_images_and_not_its_masks(busi):
    write(busi.parent, "new/x.png")
    assert list(find_images(busi.parent)) == ["benign (1)", "malignant (1)", "normal (1)", "x"]
    assert list(find_images(busi / "benign")) == ["benign (1)"]
    assert list(find_images(busi.parent / "new" / "x.png")) == ["x"]


def test_isic_is_recognised_among_its_licence_files(tmp_path):
    images, masks = "ISIC2018_Task1-2_Training_Input", "ISIC2018_Task1_Training_GroundTruth"
    write(tmp_path, f"{images}/ISIC_0000001.jpg", f"{masks}/ISIC_0000001_Segmentation.png")
    (tmp_path / images / "LICENSE.txt").write_text("terms")
    data = open_dataset(tmp_path)
    assert (data.name, data.channels, data.max_rotation, names(data)) == ("ISIC", 3, 180, ["ISIC_0000001"])
    assert "1 .txt" in " ".join(data.notes)


def test_jsrt_is_inverted_scaled_and_never_mirrored(tmp_path):
    sides = {"right lung": np.s_[200:800, 100:450], "left lung": np.s_[200:800, 570:900]}
    sides |= {"heart": np.s_[500:850, 430:700], "left clavicle": np.s_[150:200, 570:800]}
    density = np.full((2048, 2048), 1000, ">u2")
    density[400:1600, 1140:1800] = 3000  # the patient's left lung: high is dark
    (tmp_path / "All247images").mkdir()
    density.tofile(tmp_path / "All247images" / "JPCLN001.IMG")
    conversion = Image.fromarray((density[::4, ::4] >> 4).astype(np.uint8))
    conversion.putpalette([255 - level for level in range(256) for _ in range(3)])
    save(tmp_path / "All247images" / "JPCNN002.IMG.png", conversion)
    for part, case, suffix in (("fold1", "JPCLN001", "gif"), ("fold2", "JPCNN002", "tif")):
        for structure, region in sides.items():
            mask = np.zeros((1024, 1024), np.uint8)
            mask[region] = 255
            save(tmp_path / "scratch" / part / "masks" / structure / f"{case}.{suffix}", mask)
    data = open_dataset(tmp_path)
    assert (data.name, data.mirror, names(data)) == ("JSRT", False, ["JPCLN001", "JPCNN002"])
    assert data.structures == ["right_lung", "left_lung", "heart"]
    assert [case.spacing[0] for case in data.cases] == pytest.approx([0.175, 0.7])
    masks = data.read_masks(data.cases[0])
    assert np.count_nonzero(masks[1] != (density == 3000)) <= 4
    assert (masks[1] & masks[2]).any()
    for image, label in zip(*cached_pixels(data, 64), strict=True):
        assert image[0][label[1] == 1].mean() < 20 < 235 < image[0][label[0] == 1].mean()


def test_names_pair_across_suffixes_extensions_case_and_accents(tmp_path):
    write(tmp_path / "images", "a.PNG", "b.jpg", "c d.bmp", "e\u0301.tif", "f.v2.png", "G.png")
    write(tmp_path, "labels/a_mask.png", "labels/b_seg.gif", "labels/c d_segmentation.png")
    write(tmp_path, "labels/é_lesion.png", "labels/f.v2.png", "labels/g.png")
    for stray in ("._a.png", "Thumbs.db", ".DS_Store", "LICENSE.txt"):
        (tmp_path / "images" / stray).write_bytes(b"not an image")
    assert names(open_dataset(tmp_path)) == ["G", "a", "b", "c d", "f.v2", "é"]


def test_images_may_lie_beside_their_masks(tmp_path):
    assert names(open_dataset(write(tmp_path, "a.png", "a_mask.png", "b.jpg", "b_seg.png"))) == ["a", "b"]


def test_an_image_may_end_as_a_mask_does(tmp_path):
    save(tmp_path / "skin_lesion.png", picture())
    assert names(open_dataset(write(tmp_path, "skin_lesion_mask.png"))) == ["skin_lesion"]


def test_colliding_names_are_made_unique(tmp_path):
    files = ["p1/a.png", "p2/a.png", "p2/b.png", "p2/b.bmp", "p2/c.png"]
    write(tmp_path, *(f"{top}/{file}" for top in ("images", "masks") for file in files))
    data = open_dataset(tmp_path)
    assert names(data) == ["c", "p1_a", "p2_a", "p2_b_bmp", "p2_b_png"]
    assert all(case.masks[0].path.parts[-2:] == case.image.parts[-2:] for case in data.cases)


@pytest.mark.parametrize(
    ("structures", "mirror"),
    [(["cyst"], True), (["Left Kidney"], False), (["kidney_r"], False), (["cyst", "stone"], False)],
)
def test_sides_and_several_structures_turn_mirroring_off(tmp_path, structures, mirror):
    data = open_dataset(write(tmp_path / "set", "images/a.png", *(f"masks/{s}/a.png" for s in structures)))
    assert data.structures == [structure.lower().replace(" ", "_") for structure in structures]
    assert (data.mirror, data.max_rotation > 10) == (mirror, mirror)


def test_nnunet_names_its_regions(tmp_path):
    labels = box(1)
    labels[8:12, 10:14] = 2
    save_nifti(tmp_path / "imagesTr" / "case_0001_0000.nii.gz", picture().T[..., None])
    save_nifti(tmp_path / "labelsTr" / "case_0001.nii.gz", labels.T[..., None])
    description = {"channel_names": {"0": "CT"}, "labels": {"background": 0, "Liver": [1, 2], "tumour": 2}}
    (tmp_path / "dataset.json").write_text(json.dumps(description))
    data = open_dataset(tmp_path)
    assert data.structures == ["liver", "tumour"]
    assert data.window is None  # Its pictures hold no Hounsfield units.
    assert np.array_equal(data.read_masks(data.cases[0]), [labels > 0, labels == 2])
    assert open_dataset(tmp_path, window=[-160, 240]).window == (-160, 240)

    save_nifti(tmp_path / "imagesTr" / "case_0001_0001.nii.gz", picture().T[..., None])
    assert open_dataset(tmp_path).channels == 2


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_decathlon_file_is_read(tmp_path, encoding):
    pairs(tmp_path, [box(1), box(1)])
    training = [{"image": f"./images/c{k}.png", "label": f"masks\\c{k}.png"} for k in range(2)]
    content = {"labels": {"0": "bg", "1": "../Spleen"}, "training": training, "test": ["./x.png"]}
    (tmp_path / "dataset.json").write_text(json.dumps(content), encoding=encoding)
    for path in (tmp_path, tmp_path / "dataset.json"):
        assert (open_dataset(path).structures, names(open_dataset(path))) == (["spleen"], ["c0", "c1"])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"training": [', "not valid JSON"),
        ("[]", "one object"),
        ('{"training": [{"image": "images/c0.png"}]}', "item 1 of 'training' needs"),
        ('{"labels": {"lesion": 1.5}}', "whole number"),
        ('{"labels": {"a": 1, "a": 2}}', "twice"),
    ],
)
def test_a_bad_description_is_refused(tmp_path, text, cause):
    (pairs(tmp_path, [box(1)]) / "dataset.json").write_text(text)
    with pytest.raises(InputError, match=cause):
        open_dataset(tmp_path)


def test_every_problem_is_listed_at_once(tmp_path):
    pairs(tmp_path, [box()] * 5)
    (tmp_path / "masks" / "c0.png").rename(tmp_path / "masks" / "spare.png")
    (tmp_path / "images" / "c1.png").write_bytes(b"text")
    save(tmp_path / "masks" / "c2.png", box().T)
    (tmp_path / "images" / "c3.png").unlink()
    save_nifti(tmp_path / "images" / "c3.nii", np.zeros((4, 5, 6), np.uint8))
    save(tmp_path / "masks" / "c4_seg.png", box())
    with pytest.raises(InputError) as raised:
        open_dataset(tmp_path)
    for line in (
        "has 6 problems",
        "images/c0.png: it has no mask",
        "masks/spare.png: no image",
        "images/c1.png: cannot be read: it is damaged",
        "masks/c2.png: it is 40 × 56, but its image is 56 × 40",
        "masks/c3.png: it is 56 × 40, but its image is 4 × 5 × 6",
        "images/c4.png: it has several masks",
    ):
        assert line in str(raised.value)


def test_a_wrong_folder_is_explained(tmp_path):
    for part in ("liver", "skin"):
        pairs(tmp_path / part, [box()])
    with pytest.raises(InputError, match=r"several data sets \(liver, skin\)"):
        open_dataset(tmp_path)
    with pytest.raises(InputError, match="Did you mean"):
        open_dataset(tmp_path / "skin" / "images")
    with pytest.raises(InputError, match="no such folder"):
        open_dataset(tmp_path / "absent")
    with pytest.raises(InputError, match="window must be"):
        open_dataset(tmp_path / "skin", window=[5, 5])


@pytest.mark.filterwarnings("ignore:The value length")
def test_patient_ids_group_the_images_and_go_nowhere(tmp_path, caplog, recwarn, monkeypatch):
    monkeypatch.setenv("MONAI_SHAPES_CACHE", str(tmp_path / "cache"))
    for index in range(6):
        identifier = f"SECRET{index // 2}" * 10  # too long, so pydicom is inclined to log about it
        save_dicom(tmp_path / "images" / f"{index}.dcm", picture(index), PatientID=identifier)
        save(tmp_path / "masks" / f"{index}.png", box())
    with caplog.at_level(logging.INFO):
        data = open_dataset(tmp_path)
        splits = assign_folds(data, folds=3)
    assert splits["group"].tolist() == [0, 0, 1, 1, 2, 2]
    assert "SECRET" not in f"{caplog.text}{splits.to_csv()}{data}{data.cases}{[str(w) for w in recwarn]}"
    assert {b"SECRET" in path.read_bytes() for path in tmp_path.glob("cache/*/images*/*")} == {False}


def test_without_a_folder_the_data_is_phantoms():
    data = open_dataset(None)
    images, labels = cached_pixels(data, 64)
    assert "phantoms" in data.notes[0]
    assert all(height != width for height, width in (case.shape for case in data.cases))
    assert np.mean((images > 160) == labels) > 0.98
