"""The tables beside predictions, with a threshold in place of a network."""

import subprocess
import sys
from dataclasses import replace

import cv2
import nibabel
import numpy as np
import pandas as pd
import pytest
from scipy.stats import spearmanr

from monai_shapes.data.plan import Plan
from monai_shapes.errors import InputError
from monai_shapes.prediction.folder import predict_folder
from monai_shapes.prediction.predictor import Predictor
from monai_shapes.prediction.spacing import given_spacing
from monai_shapes.prediction.trust.appearance import Familiarity, appearance_of
from monai_shapes.prediction.trust.calibration import Calibration
from monai_shapes.prediction.trust.expected_dice import DiceModel, confidence_in
from monai_shapes.prediction.writer import PredictionWriter
from monai_shapes.tables import read_table

BRIGHTNESS = Predictor(
    engine=lambda views: views[None].astype(np.float32) / 255,
    plan=Plan(grid=(64, 64), channels=1, window=(0, 255)),
    structures=["spot"],
)


def squares(count):
    image = np.zeros((64, 64), np.uint8)
    for index in range(count):
        image[10:20, 5 + 20 * index : 15 + 20 * index] = 255
    return image


def predict(folder, images, predictor=BRIGHTNESS):
    for name, image in images.items():
        (folder / name).parent.mkdir(exist_ok=True)
        cv2.imwrite(str(folder / name), image)
    writer = PredictionWriter(
        output_dir=folder / "out", structures=["spot"], save_probabilities=False, save_contours=False
    )
    predict_folder(predictor, {name[:-4].replace("/", "_"): folder / name for name in images}, writer)
    return [read_table(table).set_index("case") for table in writer.tables]


def test_a_prediction_is_measured_in_mm_if_it_has_a_spacing():
    in_pixels, in_mm = (BRIGHTNESS.predict(squares(2), spacing=each) for each in (None, (0.5, 0.2)))
    assert in_pixels.measurements[["unit", "area"]].values.tolist() == [["px", 200]]
    assert in_mm.objects[["object", "unit", "area"]].values.tolist() == [[1, "mm", 10], [2, "mm", 10]]
    assert "perimeter" in BRIGHTNESS.predict(squares(0)).objects


def test_predicting_again_replaces_a_cases_objects_and_keeps_the_others(tmp_path):
    predict(tmp_path, {"a.png": squares(3), "b.png": squares(1), "c.png": squares(0)})
    _, measurements, objects = predict(
        tmp_path, {"a.png": squares(3)}, replace(BRIGHTNESS, largest_piece=True)
    )
    assert measurements["area"].to_dict() == {"a": 100, "b": 100, "c": 0}
    assert list(objects.index) == ["a", "b"]


def test_a_table_gives_each_image_its_spacing_and_the_rest_are_counted(tmp_path, capsys):
    (table := tmp_path / "spacing.csv").write_text("image;spacing\nA;0,5\nx\\b.png;2\nb.png;3\n")
    images = dict.fromkeys(["a.png", "x/b.png", "y/b.png", "c.png"], squares(1))
    _, measurements, _ = predict(tmp_path, images, replace(BRIGHTNESS, spacing_of=given_spacing(table)))
    assert measurements["area"].to_dict() == {"a": 25, "c": 100, "x_b": 400, "y_b": 900}
    assert list(measurements["unit"]) == ["mm", "px", "mm", "mm"]
    assert "1 images have no known `spacing`" in capsys.readouterr().out


def test_a_files_own_spacing_beats_the_option(tmp_path):
    image = nibabel.Nifti1Image(squares(1), np.diag([2, 2, 1, 1]))
    image.header.set_xyzt_units("mm")
    nibabel.save(image, tmp_path / "a.nii")
    predictor = replace(BRIGHTNESS, spacing_of=given_spacing(0.1))
    assert [predictor.predict(each).measurements["area"][0] for each in (tmp_path / "a.nii", squares(1))] == (
        pytest.approx([400, 1])
    )


@pytest.mark.parametrize(
    ("text", "cause"), [("image,spacing\na,-1\n", "line 2"), ("image,size\na,1\n", "no row has a `spacing`")]
)
def test_a_bad_table_of_spacings_is_refused(tmp_path, text, cause):
    (tmp_path / "spacing.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        given_spacing(tmp_path / "spacing.csv")


def blurred_discs(random, count):
    """Rows of an overconfident model: the true edge lies farther from its own than its blur admits."""
    radii, rows = np.hypot(*np.indices((64, 64)) - 32), []
    for radius, blur in zip(random.uniform(6, 20, count), random.uniform(0.3, 2, count), strict=True):
        mask, truth = radii < radius, radii < radius - blur * random.uniform(1.5, 3)
        dice = 2 * (mask & truth).sum() / (mask.sum() + truth.sum())
        rows.append(confidence_in(mask, 1 / (1 + np.exp((radii - radius) / blur))) | {"dice": dice})
    return pd.DataFrame(rows)


def test_expected_dice_ranks_unseen_masks_and_corrects_overconfidence():
    random = np.random.default_rng(0)
    model, unseen = DiceModel.fit(blurred_discs(random, 100)), blurred_discs(random, 100)
    assert spearmanr(model(unseen), unseen["dice"]).statistic > 0.9
    assert unseen["soft_dice"].mean() > unseen["dice"].mean() + 0.08
    assert model(unseen).mean() == pytest.approx(unseen["dice"].mean(), abs=0.02)


def test_an_empty_mask_is_expected_to_be_right_as_often_as_empty_masks_were():
    empty = confidence_in(np.zeros((4, 4), bool), np.zeros((4, 4)))
    assert DiceModel.fit(pd.DataFrame([empty | {"dice": dice} for dice in (1, 1, 1, 0)]))(empty) == 0.75


def test_an_image_unlike_any_in_training_is_flagged_counted_and_listed_first(tmp_path, capsys):
    random = np.random.default_rng(0)
    usual = [cv2.blur(random.integers(0, 256, (64, 64), np.uint8), (5, 5)) for _ in range(42)]
    familiarity = Familiarity.fit(np.array([appearance_of(each[None]) for each in usual[2:]]), np.arange(40))
    calibration = Calibration({"spot": DiceModel.fit(blurred_discs(random, 20))}, familiarity)
    images = {"a.png": usual[0], "b.png": usual[1], "other.png": squares(3)}
    review, *_ = predict(tmp_path, images, replace(BRIGHTNESS, calibration=calibration))
    assert (review.index[0], review["unlike_training"].tolist()) == ("other", [1, 0, 0])
    assert review["expected_dice"][1:].is_monotonic_increasing
    assert "1 of 3 images are unlike any in training" in capsys.readouterr().out


def test_a_calibration_holds_only_for_the_weights_that_it_was_made_with(tmp_path):
    (weights := tmp_path / "models" / "model.pt").parent.mkdir()
    weights.write_bytes(b"first")
    (calibration := Calibration({"spot": DiceModel([1.0], 0.5)}, Familiarity([0.0], [[1.0]]))).write(tmp_path)
    assert Calibration.read(tmp_path) == calibration
    weights.write_bytes(b"retrained")
    assert Calibration.read(tmp_path) == Calibration()


def test_measuring_and_writing_import_neither_pytorch_nor_monai():
    script = "import sys, monai_shapes.prediction.folder; assert not {'torch', 'monai'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)
