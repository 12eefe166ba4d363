import json

import numpy as np
import pytest

from monai_shapes.data.dataset import open_dataset
from monai_shapes.data.folds import assign_folds
from monai_shapes.errors import InputError
from tests.data.asking import answered, asked
from tests.data.makers import box, cases_named, masks_of, picture, save

FIRST, SECOND = box() > 0, box()[::-1, ::-1] > 0
NUMBERS = [str(number) for number in range(1, 7)]


@pytest.fixture
def retina(tmp_path):
    """DRIVE's layout: the test part has the field of view, but no vessels."""
    view = np.pad(np.ones((36, 46), bool), ((2, 2), (5, 5)))
    for part, numbers in (("training", range(31, 37)), ("test", range(1, 4))):
        for k in numbers:
            save(tmp_path / part / "images" / f"{k:02}_{part}.tif", picture(k))
            save(tmp_path / part / "mask" / f"{k:02}_{part}_mask.gif", view)
            if part == "training":
                save(tmp_path / part / "1st_manual" / f"{k}_manual1.gif", FIRST)
    return tmp_path


def two_sets(folder, first, second, image="images/{}.png"):
    cases_named(folder, NUMBERS, image=image, mask=first)
    for number in NUMBERS:
        save(folder / second.format(number), SECOND)
    return folder


@pytest.mark.parametrize("below", ["", "training"])
def test_a_field_of_view_is_never_learnt_unasked(retina, below):
    assert "31_manual1.gif, which covers 12.9% of its image" in asked(retina / below)
    data = answered(retina / below, "manual1")
    assert (len(data.cases), data.test) == (6, None)
    assert np.array_equal(masks_of(data)["foreground"], FIRST)


def test_a_test_part_that_lacks_a_structure_is_not_scored_as_empty(retina):
    data = answered(retina, "structure of its own")
    assert (data.structures, data.test) == (["1st_manual", "mask"], None)


@pytest.mark.parametrize(
    ("image", "first", "second"),
    [
        ("eye{}.jpg", "eye{}_1stHO.png", "eye{}_2ndHO.png"),
        ("images/{}.png", "masks/{}-anna.png", "masks/{}-ben.png"),
        ("images/{}.png", "masks/rater1/{}.png", "masks/rater2/{}.png"),
        ("images/{}.png", "masks/{}_label_1.png", "masks/{}_label_2.png"),
        ("scans/{}.png", "drawn by Ann/{}.png", "Bob's (v2)/{}.png"),
    ],
)
def test_several_sets_are_asked_about_and_each_answer_works(tmp_path, image, first, second):
    two_sets(tmp_path, first, second, image)
    for pattern, expected in ((first, FIRST), (second, SECOND)):
        assert np.array_equal(masks_of(answered(tmp_path, pattern.format(1)))["foreground"], expected)
    assert len(answered(tmp_path, "structure of its own").structures) == 2


def test_numbered_files_may_be_pieces(tmp_path):
    two_sets(tmp_path, "masks/{}_roi1.png", "masks/{}_roi2.png")
    assert np.array_equal(masks_of(answered(tmp_path, "parts"))["foreground"], FIRST | SECOND)


def test_an_option_beats_the_answer_in_dataset_json(tmp_path):
    two_sets(tmp_path, "masks/{}_anna.png", "masks/{}_ben.png")
    (tmp_path / "dataset.json").write_text(json.dumps({"masks": "_ben"}))
    data = open_dataset(tmp_path)
    assert np.array_equal(masks_of(data)["foreground"], SECOND)
    assert "ben" not in " ".join(data.notes)
    assert np.array_equal(masks_of(open_dataset(tmp_path, masks="anna"))["foreground"], FIRST)
    with pytest.raises(InputError, match="sets of masks are: _anna, _ben"):
        open_dataset(tmp_path, masks="carl")


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("{}.png", "{}_Annotation.png"),
        ("{}.png", "{}-labels.tif"),
        ("Original/img_{}.png", "Ground Truth/gt_{}.png"),
        ("图像/{}.png", "标注/{}.png"),
        ("images/00{}.png", "masks/{}.png"),
        ("c{}/image.png", "c{}/mask.png"),
        ("IMD{}/IMD{}_Dermoscopic_Image/IMD{}.bmp", "IMD{}/IMD{}_lesion/IMD{}_lesion.bmp"),
    ],
)
def test_masks_pair_by_what_the_names_share(tmp_path, image, mask):
    data = open_dataset(cases_named(tmp_path, NUMBERS, image=image, mask=mask))
    assert {case.image: [own.path for own in case.masks] for case in data.cases} == {
        tmp_path / image.replace("{}", k): [tmp_path / mask.replace("{}", k)] for k in NUMBERS
    }


def test_files_that_are_not_used_are_counted(tmp_path):
    save(cases_named(tmp_path, NUMBERS) / "figures" / "overview.png", picture(99))
    (tmp_path / "images" / "7.svs").write_bytes(b"a slide")
    data = open_dataset(tmp_path)
    assert sorted(path.name for paths in data.left_out.values() for path in paths) == [
        "7.svs",
        "overview.png",
    ]
    assert "1 .svs files are not read" in " ".join(data.notes)


@pytest.mark.parametrize(
    ("name", "mirror"), [("brightfield", True), ("cleft_lip", True), ("ChestXray", False), ("lungseg", False)]
)
def test_only_a_side_or_the_chest_turns_mirroring_off(tmp_path, name, mirror):
    assert open_dataset(cases_named(tmp_path / name, "a")).mirror == mirror


def test_kvasirs_sister_sets_are_not_polyps(tmp_path):
    data = open_dataset(cases_named(tmp_path / "kvasir-instrument", NUMBERS))
    assert data.structures == ["foreground"]


@pytest.mark.slow
def test_chase_db1_takes_one_question_and_keeps_each_child_in_one_fold(real_data):
    splits = assign_folds(answered(real_data / "chase_db1", "1stHO"))
    assert splits.groupby(splits["case"].str[:-1])["fold"].nunique().tolist() == [1] * 14
