import os
import subprocess
import sys

import pytest

from monai_shapes.commands.check import check
from monai_shapes.data.dataset import find_images
from tests.data.makers import box, cases_named, pairs, picture, save


@pytest.mark.parametrize("mask", ["masks/{}.png", "images/{}_mask.png"])
@pytest.mark.parametrize(
    "path",
    ["unlabelled/x.png", "unlabelled/a.png", "liver_lesion.png", "images/a_lesion.png", "new/x_seg.png"],
)
def test_a_picture_beside_labelled_data_is_predicted(tmp_path, mask, path):
    save(cases_named(tmp_path, "abc", mask=mask) / path, picture(9))
    expected = {tmp_path / path, *(tmp_path / "images" / f"{name}.png" for name in "abc")}
    assert set(find_images(tmp_path).values()) == expected


def test_a_stray_lock_hides_nothing(tmp_path):
    save(tmp_path / "new" / "x.png", picture())
    (tmp_path / "new" / ".run.lock").touch()
    assert list(find_images(tmp_path)) == list(find_images(tmp_path / "new")) == ["x"]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_a_name_that_is_not_utf8_is_spelled_out(tmp_path):
    folder = cases_named(tmp_path / os.fsdecode(b"donn\xe9es"), [os.fsdecode(b"caf\xe9"), *"defg"])
    assert next(iter(find_images(folder))) == "caf%E9"
    check(folder, tmp_path / "out")
    assert "caf%E9,images/caf%E9.png" in (tmp_path / "out" / "splits.csv").read_text("utf-8")


def test_reading_data_imports_neither_pytorch_nor_monai(tmp_path):
    script = (
        "import sys; from monai_shapes.commands.check import check; check(*sys.argv[1:]);"
        "print({'torch', 'monai'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", script, pairs(tmp_path / "set", [box()] * 5), tmp_path / "out"]
    assert subprocess.run(command, check=True, capture_output=True, text=True).stdout.endswith("set()\n")
