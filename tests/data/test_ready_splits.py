import shutil

import pytest

from monai_shapes.commands.check import check
from monai_shapes.data.dataset import open_dataset
from monai_shapes.data.folds import assign_folds, leak_notes
from monai_shapes.errors import InputError
from tests.data.makers import box, cases_named, pairs, picture, save

PARTS = ["train"] * 5 + ["val"] * 2 + ["test"] * 2


def in_folders(folder, image, mask, spelling=str, names=None):
    for k, part in enumerate(PARTS):
        name = names[k] if names else f"c{k}"
        save(folder / image.format(spelling(part)) / f"{name}.png", picture(k))
        save(folder / mask.format(spelling(part)) / f"{name}.png", box())
    return folder


def with_column(folder, unlabelled=()):
    rows = [
        f"images/c{k}.png,{'' if k in unlabelled else f'masks/c{k}.png'},{p}" for k, p in enumerate(PARTS)
    ]
    (pairs(folder, [box()] * 9) / "cases.csv").write_text("\n".join(["image,mask,Split", *rows]))
    return folder


def with_lists(folder):
    pairs(folder, [box()] * 9)
    for part in set(PARTS):
        (folder / f"{part}.txt").write_text("".join(f"c{k}\n" for k, own in enumerate(PARTS) if own == part))
    return folder


@pytest.mark.parametrize(
    "write",
    [
        lambda folder: in_folders(folder, "{}/images", "{}/masks"),
        lambda folder: in_folders(folder, "images/{}", "labels/{}"),
        lambda folder: in_folders(folder, "{}_images", "{}_masks"),
        lambda folder: in_folders(folder, "{}/img", "{}/annotations", lambda part: f"{part.title()} Set"),
        with_column,
        with_lists,
    ],
)
def test_the_test_part_is_in_no_fold(tmp_path, write):
    data = open_dataset(write(tmp_path))
    assert [case.name for case in data.test.cases] == ["c7", "c8"]
    assert assign_folds(data)["case"].tolist() == [f"c{k}" for k in range(7)]
    given = assign_folds(data, split="given")
    assert given["fold"].tolist() == [-1] * 5 + [0] * 2
    assert leak_notes(data, given) == []


def test_test_rows_need_no_masks(tmp_path):
    data = open_dataset(with_column(tmp_path, unlabelled=(7, 8)))
    assert (len(data.cases), data.test) == (7, None)
    assert "2 images in the test part have no masks" in " ".join(data.notes)


def test_patients_and_copies_on_both_sides_are_reported(tmp_path, capsys):
    names = ["P1_a", "P2_a", "P3_a", "P4_a", "P5_a", "P1_b", "P6_a", "P2_b", "P7_a"]
    folder = in_folders(tmp_path / "set", "{}/images", "{}/masks", names=names)
    shutil.copy(folder / "train/images/P3_a.png", folder / "test/images/P7_a.png")
    data = open_dataset(folder)
    test, validation = leak_notes(data, assign_folds(data, split="given"))
    assert (test[:12], validation[:18]) == ("Leak: 2 test", "Leak: 1 validation")
    assert ".png" not in test + validation
    check(folder, tmp_path / "out", split="given")
    printed = capsys.readouterr().out
    assert "test/images/P7_a.png with train/images/P3_a.png" in printed
    assert "No problems" not in printed


def test_split_given_needs_a_split(tmp_path):
    with pytest.raises(InputError, match="no training part of its own"):
        assign_folds(open_dataset(cases_named(tmp_path, "abcde")), split="given")
