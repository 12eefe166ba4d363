import re
import shutil

import numpy as np
import pytest
from PIL import Image

from monai_shapes.commands.check import check
from monai_shapes.data.dataset import open_dataset
from monai_shapes.data.folds import assign_folds
from monai_shapes.errors import InputError
from monai_shapes.tables import read_table
from tests.data.makers import box, pairs


@pytest.fixture
def folder(tmp_path):
    holed, scattered = box(), box()
    holed[8, 12] = holed[12, 16] = 0
    scattered[30, 40] = scattered[35, 45] = 255
    pairs(tmp_path / "set", [box(0), holed, scattered, box(), box(), box()])
    shutil.copy(tmp_path / "set/images/c4.png", tmp_path / "set/images/c5.png")
    return tmp_path / "set"


def test_check_describes_the_data_and_writes_the_training_folds(folder, tmp_path, capsys):
    check(folder, tmp_path / "out")
    printed = capsys.readouterr().out
    assert re.search(r"foreground +5 +1 +1 +3 +1 +2 +12\.9%\n", printed)
    assert "2 images have a near-copy, 0 of them in another fold" in printed
    assert "56 × 40" in printed
    assert re.search(r"The plan.*\n  Detail: .* round trip is (0\.9|1)", printed)
    expected = assign_folds(open_dataset(folder))
    assert read_table(tmp_path / "out" / "splits.csv").to_dict("list") == expected.to_dict("list")
    with Image.open(tmp_path / "out" / "contact_sheet.jpg") as sheet:
        assert sheet.width > 3 * 256


@pytest.mark.parametrize("name", ["splits.csv", "contact_sheet.jpg"])
def test_check_replaces_its_own_files_and_no_others(folder, tmp_path, name):
    out = tmp_path / "out"
    check(folder, out)
    check(folder, out, folds=2)
    assert read_table(out / "splits.csv")["fold"].max() == 1
    (out / name).write_text("mine")
    with pytest.raises(InputError, match=name):
        check(folder, out)
    assert (out / name).read_text() == "mine"


def test_check_leaves_a_runs_folds_alone(folder, tmp_path):
    check(folder, tmp_path / "run")
    (tmp_path / "run" / "run.json").write_text("{}")
    with pytest.raises(InputError, match="splits"):
        check(folder, tmp_path / "run", folds=2)


def test_writing_among_the_images_adds_no_case(folder):
    assert check(folder, folder / "images").equals(check(folder, folder / "images"))


def test_the_contact_sheet_shows_a_speck(tmp_path):
    speck = np.zeros((1024, 1024), np.uint8)
    speck[500:502, 700:702] = 255
    check(pairs(tmp_path / "set", [speck] * 2), tmp_path / "out", folds=2)
    with Image.open(tmp_path / "out" / "contact_sheet.jpg") as sheet:
        red, _, blue = np.moveaxis(np.asarray(sheet, int), 2, 0)
    assert (blue - red).max() > 25
