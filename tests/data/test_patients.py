import hashlib
import json
import logging

import cv2
import numpy as np
import pytest

from monai_shapes.data.dataset import open_dataset
from monai_shapes.data.folds import assign_folds, find_groups
from monai_shapes.data.phantoms import draw_phantom
from monai_shapes.errors import InputError
from tests.data.asking import answered, asked
from tests.data.makers import box, cases_named, pairs, picture, save, save_dicom

PEOPLE = range(1, 7)
SURNAMES = ["smith", "jones", "lee", "wang", "kim", "okafor"]
HASHES = [hashlib.sha256(bytes([k])).hexdigest()[:20] for k in range(40)]
TWOS = [0, 0, 1, 1, 2, 2, 3, 3, 4, 4]


def each(*patterns, people=PEOPLE):
    """The names of each patient's images."""
    return [[pattern.replace("{}", str(person)) for pattern in patterns] for person in people]


def written(folder, patients):
    return cases_named(folder, [name for names in patients for name in names])


def grouped(data):
    members = {}
    for case, group in zip(data.cases, find_groups(data), strict=True):
        members.setdefault(group, []).append(case.image.relative_to(data.root / "images").as_posix()[:-4])
    return sorted(map(sorted, members.values()))


@pytest.mark.parametrize(
    "patients",
    [
        each("{}/IM1", "{}/IM2", people=SURNAMES),
        each("P{}/a/1", "P{}/b/1"),
        each("P{}_left/1", "P{}_right/1"),
        each("{}/1", "{}/2", people=[f"TCGA_{site}_{4900 + k}" for k, site in enumerate("AABCDE")]),
        each("benign/patient{}_a", "malignant/x_Patient-0{}"),
        each("{}_HC", "{}_2HC"),
        each("Image_0{}L", "Image_0{}R"),
        each("AP_{}", "LAT_{}"),
        each("img{}", "flip_img{}", "img{} (1)"),
        each("{}1", "{}2", people=SURNAMES),
        each("{}_0", "{}_1", people=HASHES),
        each("scan{}_jpg.rf.0a1b2c", "scan{}_jpg.rf.9f8e7d"),
        each("{}", people=HASHES),
        each("frame_{}"),
        each("{}", people=[f"{kind}_{k}" for kind in ("benign", "malignant") for k in PEOPLE]),
    ],
    ids=lambda patients: patients[0][-1],
)
def test_paths_tell_the_patients(tmp_path, patients):
    assert grouped(open_dataset(written(tmp_path, patients))) == sorted(map(sorted, patients))


def test_a_folder_may_hold_a_patients_images_and_masks(tmp_path):
    names = [f"{person}/{z}" for person in SURNAMES[:5] for z in (1, 2)]
    data = open_dataset(cases_named(tmp_path, names, image="{}.tif", mask="{}_mask.tif"))
    assert find_groups(data) == TWOS


@pytest.mark.parametrize(
    ("patients", "reading"),
    [
        (each(*(f"slice{z}_case{{}}" for z in range(5))), "last number"),
        (each(*(f"visit{z}/A{{}}" for z in range(5))), "first number"),
        (each("T1_{}", "T2_{}"), "last number"),
        (
            each("{}/1", "{}/2", people=[f"site{k % 2}/{name}" for k, name in enumerate(SURNAMES)]),
            "innermost",
        ),
        (each("{}", people=[f"{kind}/{k}" for kind in ("glioma", "cyst") for k in PEOPLE]), "Each image"),
    ],
)
def test_paths_with_two_readings_are_asked_about(tmp_path, patients, reading):
    assert ".png" in asked(written(tmp_path, patients))
    assert grouped(answered(tmp_path, reading)) == sorted(map(sorted, patients))


def test_notes_and_logs_name_no_patient(tmp_path, caplog):
    folder = written(tmp_path / "set", [*each("{}/1", people=SURNAMES), [f"smith/{k}" for k in range(2, 9)]])
    with caplog.at_level(logging.INFO):
        for group_by in (None, "(smith|[a-z]+)/[^/]*$"):
            assign_folds(open_dataset(folder, group_by=group_by))
    assert "13 images are put in 6 groups by their folders" in caplog.text
    assert "uneven" in caplog.text
    assert "smith" not in caplog.text


@pytest.mark.parametrize(
    ("group_by", "cause"), [("x", "no group"), ("(", "regular"), ("(z)", "no patient in")]
)
def test_a_bad_group_by_is_refused(tmp_path, group_by, cause):
    with pytest.raises(InputError, match=cause):
        open_dataset(pairs(tmp_path, [box()]), group_by=group_by)


@pytest.mark.parametrize(
    ("column", "cells"),
    [
        ("Patient No", "1,,2,,3,,4,,5,"),
        ("MRN", "007,7,8,8.0,9,9,10,10,11,11"),
        ("Subject\u00a0ID", "a 1,a\u00a01,B2,b2,c,c\u200b,d,d,e,e"),
        ("Fallnummer", "F1,F1,F2,F2,F3,F3,F4,F4,F5,F5"),
    ],
)
def test_a_column_tells_the_patients(tmp_path, column, cells):
    rows = [f"images/c{k}.png,masks/c{k}.png,{cell}" for k, cell in enumerate(cells.split(","))]
    (pairs(tmp_path, [box()] * 10) / "cases.csv").write_text(
        "\n".join([f"image,mask,{column}", *rows]), "utf-8"
    )
    assert find_groups(open_dataset(tmp_path)) == TWOS


def test_a_key_in_dataset_json_tells_the_patients(tmp_path):
    items = [
        {"image": f"images/c{k}.png", "label": f"masks/c{k}.png", "patientId": k // 2} for k in range(10)
    ]
    (pairs(tmp_path, [box()] * 10) / "dataset.json").write_text(json.dumps({"training": items}))
    assert find_groups(open_dataset(tmp_path)) == TWOS


def anonymised(folder, patient, studies):
    for k, study in enumerate(studies):
        save_dicom(
            folder / "images" / f"{k}.dcm", picture(k), PatientID=patient, StudyInstanceUID=f"1.{study}"
        )
        save(folder / "masks" / f"{k}.png", box())
    return folder


@pytest.mark.parametrize("patient", ["", "ANONYMOUS"])
def test_studies_stand_in_for_a_blank_or_constant_id(tmp_path, patient):
    assert find_groups(open_dataset(anonymised(tmp_path, patient, TWOS))) == TWOS


def test_one_id_and_one_study_are_asked_about(tmp_path):
    assert find_groups(answered(anonymised(tmp_path, "x", [1] * 6), "Each image")) == list(range(6))


def copies(folder, alterations):
    """The groups of four phantoms' copies, whose names say nothing."""
    images = [draw_phantom(np.random.default_rng(seed), scale=2)[0] for seed in range(4)]
    for k, pixels in enumerate(alter(image) for image in images for alter in alterations):
        save(folder / "images" / f"{k:02}.jpg", np.ascontiguousarray(pixels), quality=80 + k % 15)
        save(folder / "masks" / f"{k:02}.png", box(shape=pixels.shape))
    return find_groups(open_dataset(folder))


def test_a_crowd_of_copies_does_not_hide_the_others(tmp_path):
    alterations = [np.copy] * 7 + [lambda image: image[10:-10, 10:-10]] * 7
    assert copies(tmp_path, alterations) == np.repeat(range(4), 14).tolist()


def test_inverted_and_letterboxed_copies_are_found(tmp_path):
    alterations = [np.copy, cv2.bitwise_not, lambda image: np.pad(image, ((70, 70), (0, 0)))]
    assert copies(tmp_path, alterations) == np.repeat(range(4), 3).tolist()
