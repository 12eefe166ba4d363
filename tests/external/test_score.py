import shutil
import subprocess
import sys

import cv2
import nibabel
import numpy as np
import pytest

from monai_shapes.commands.cli import main
from monai_shapes.commands.score import score
from monai_shapes.data.dataset import open_dataset
from monai_shapes.data.folds import assign_folds
from monai_shapes.errors import InputError
from monai_shapes.files import write_json
from monai_shapes.reports.compare import compare
from monai_shapes.run_folder.run import read_summary
from monai_shapes.tables import read_table

CASES = "abcd"


def box(left=10, value=255):
    """Boxes 5 pixels apart have a Dice of 0.75."""
    mask = np.zeros((48, 64), np.uint8)
    mask[8:28, left : left + 20] = value
    return mask


def save(root, pattern, pixels=None, cases=CASES):
    """Noise, unless there are `pixels`."""
    for case in cases:
        (path := root / pattern.format(case)).parent.mkdir(parents=True, exist_ok=True)
        noise = np.random.default_rng(list(str(path.relative_to(root)).encode())).integers(0, 256, (48, 64))
        cv2.imwrite(str(path), noise.astype(np.uint8) if pixels is None else pixels)


def scored(home, predictions="tool", run="run", **options):
    score(home / predictions, dataset_dir=home / "data", output_dir=home / run, **{"folds": 2} | options)
    return read_table(home / run / "scores.csv").set_index("case").sort_index()


@pytest.fixture
def home(tmp_path):
    save(tmp_path, "data/images/{}.png")
    save(tmp_path, "data/masks/{}.png", box())
    return tmp_path


def test_another_tools_masks_get_the_datas_folds_and_can_be_compared(home):
    save(home, "tool/fold_0/{}_pred.png", box(15, value=1), "ab")
    save(home, "tool/fold_1/{}_pred.png", box(15, value=1), "cd")
    scores = scored(home)
    assert list(scores["dice"]) == [0.75] * 4
    assert list(scores["fold"]) == list(assign_folds(open_dataset(home / "data"), folds=2)["fold"])
    assert list(read_table(home / "run" / "measurements.csv")["true_area"]) == [400] * 4
    scored(home, "data/masks", "perfect")
    assert compare([home / "run", home / "perfect"]).table["difference"][0] == 0.25
    assert list(scored(home, "run", "again")["dice"]) == [0.75] * 4


def test_a_missing_mask_is_an_error_or_a_miss(home):
    save(home, "tool/{}.png", box(), "abc")
    with pytest.raises(InputError, match="lacks 1 masks: d"):
        scored(home)
    assert not (home / "run").exists()
    assert list(scored(home, missing="miss")["missed"]) == [0, 0, 0, 1]
    assert read_summary(home / "run")["scores"]["mean"]["all"]["dice"] == 0.75


def test_one_fold_needs_only_its_own_masks_and_they_may_all_be_empty(home):
    cases = assign_folds(open_dataset(home / "data"), folds=2).query("fold == 1")["case"]
    save(home, "tool/{}.png", box(value=0), cases)
    assert scored(home, fold=1)["dice"].to_dict() == dict.fromkeys(cases, 0)


def test_the_true_masks_never_stand_in_for_a_second_observers(home):
    shutil.rmtree(home / "data" / "masks")
    save(home, "data/masks/{}_1st.png", box())
    save(home, "data/masks/{}_2nd.png", box(15), "abc")
    assert list(scored(home, "data", masks="_1st", missing="miss")["dice"]) == [0.75, 0.75, 0.75, 0]


def test_several_sets_of_predictions_need_a_choice(home):
    save(home, "tool/early/{}.png", box(15))
    save(home, "tool/late/{}.png", box())
    with pytest.raises(InputError, match="--predicted_masks"):
        scored(home)
    assert list(scored(home, predicted_masks="late/")["dice"]) == [1] * 4


def test_masks_of_another_size_and_other_predictions_in_a_used_folder_are_refused(home):
    save(home, "tool/{}.png", box())
    scored(home)
    save(home, "tool/{}.png", box(15), "a")
    with pytest.raises(InputError, match="`predictions` was"):
        scored(home)
    save(home, "tool/{}.png", box()[:40], "a")
    with pytest.raises(InputError, match=r"a\.png: it is 64 × 40, but its image is 64 × 48"):
        scored(home)


def test_nnunets_label_maps_keep_their_meaning_and_a_class_may_never_be_predicted(tmp_path):
    save(tmp_path, "data/imagesTr/{}_0000.png")
    save(tmp_path, "data/labelsTr/{}.png", box(value=1) + box(40, value=2))
    description = {"labels": {"background": 0, "liver": 1, "spleen": 2}, "channel_names": {"0": "grey"}}
    write_json(tmp_path / "data" / "dataset.json", description | {"file_ending": ".png"})
    save(tmp_path, "tool/{}.png", box(35, value=2))
    assert scored(tmp_path).groupby("structure")["dice"].mean().to_dict() == {"liver": 0, "spleen": 0.75}
    save(tmp_path, "other/{}.png", box(value=7))
    with pytest.raises(InputError, match="--predicted_labels"):
        scored(tmp_path, "other", "other_run")
    scores = scored(tmp_path, "other", "other_run", predicted_labels={"liver": 7})
    assert scores.groupby("structure")["dice"].mean().to_dict() == {"liver": 1, "spleen": 0}


def test_a_folder_for_each_structure_and_a_test_part_of_its_own(tmp_path):
    for part in ("train", "test"):
        save(tmp_path, f"data/{part}/images/{{}}.png")
        for structure, left in (("heart", 10), ("lung", 40)):
            save(tmp_path, f"data/{part}/masks/{structure}/{{}}.png", box(left))
            save(tmp_path, f"tool/{part}/{structure}/{{}}.png", box(left - 5 * (part == "test")))
    assert list(scored(tmp_path)["dice"]) == [1] * 8
    assert list(read_table(tmp_path / "run" / "test" / "scores.csv")["dice"]) == [0.75] * 8


def test_a_mask_stored_the_other_way_round_is_laid_on_its_image(tmp_path):
    flipped = np.diag([-1.0, 1, 1, 1])
    flipped[0, 3] = 47
    for index, case in enumerate(CASES):
        image = np.random.default_rng(index).integers(0, 256, (48, 64), np.uint8)
        for folder, pixels, affine in (
            ("data/images", image, np.eye(4)),
            ("data/masks", box(), np.eye(4)),
            ("tool", box()[::-1], flipped),
        ):
            (tmp_path / folder).mkdir(parents=True, exist_ok=True)
            nibabel.save(nibabel.Nifti1Image(pixels, affine), tmp_path / folder / f"{case}.nii.gz")
    assert list(scored(tmp_path)["dice"]) == [1] * 4


def test_it_checks_its_input_without_pytorch_and_never_needs_monai(home):
    save(home, "tool/{}.png", box(), "abc")
    script = """if True:
        import contextlib, sys
        from monai_shapes.commands.cli import main
        with contextlib.suppress(SystemExit):
            main(words := ["score", "tool", "data", "--folds", "2"])
        assert "torch" not in sys.modules
        main([*words, "--missing", "miss"])
        assert "monai" not in sys.modules"""
    subprocess.run([sys.executable, "-c", script], cwd=home, check=True)
    assert (home / "runs" / "tool" / "report.html").exists()


@pytest.mark.slow
def test_chase_db1s_observers_agree_as_published(real_data, tmp_path):
    data = str(real_data / "chase_db1")
    main(["score", data, data, "--masks", "_1stHO", "--output_dir", str(tmp_path)])
    assert round(read_summary(tmp_path)["scores"]["mean"]["all"]["dice"], 3) == 0.777
