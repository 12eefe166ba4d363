import json

import numpy as np
import pytest

from monai_shapes.metrics.measures import MEASURES
from monai_shapes.reports.summary import closing_table, flat_scores, summarise


def test_means_are_per_image_and_pooled_dice_is_per_pixel(make_scores):
    scores = make_scores(cases=2).assign(
        dice=[1.0, 0.0], true_pixels=[90, 10], predicted_pixels=[90, 0], overlap_pixels=[90, 0], missed=[0, 1]
    )
    overall = summarise(scores)["lesion"]["all"]
    assert (overall["dice"], overall["pooled_dice"], overall["missed"]) == (0.5, 180 / 190, 1)


def test_images_without_the_structure_enter_no_mean_and_are_counted(make_scores):
    scores = make_scores(cases=10)
    absent = scores["fold"] == 4
    scores.loc[absent, list(MEASURES)] = np.nan
    scores.loc[absent, ["true_pixels", "overlap_pixels", "false_alarm"]] = [[0, 0, 1], [0, 0, 0]]
    summary = summarise(scores)
    overall = summary["mean"]["all"]
    assert overall["dice"] == pytest.approx(scores["dice"][:8].mean())
    assert overall["pooled_dice"] == pytest.approx(overall["dice"])
    assert (overall["cases"], overall["absent"], overall["false_alarms"]) == (8, 2, 1)
    assert summary["lesion"]["4"]["dice"] is None
    assert json.loads(json.dumps(summary, allow_nan=False)) == summary
    assert "no mean: 2, of which 1 drew a false alarm" in closing_table(summary)


def test_a_structure_called_mean_keeps_its_own_scores(make_scores):
    scores = make_scores(cases=4, structures=("mean", "mean_", "all")).assign(dice=[0.25, 0.5, 0.9] * 4)
    dice = {key: folds["all"]["dice"] for key, folds in summarise(scores).items()}
    assert dice == pytest.approx({"mean_": 0.25, "mean__": 0.5, "all": 0.9, "mean": 0.55})


@pytest.mark.parametrize(("in_mm", "heading"), [([0] * 4, "px"), ([1] * 4, "mm"), ([0, 1] * 2, "grid px")])
def test_millimetres_and_pixels_are_never_averaged_together(make_scores, in_mm, heading):
    summary = summarise(make_scores(cases=4).assign(in_mm=in_mm))
    assert (summary["mean"]["all"]["hd95"] is None) == (heading == "grid px")
    assert f"HD95 ({heading})" in closing_table(summary)


def test_closing_table_has_each_fold_and_structure_and_ends_with_the_mean(make_scores):
    scores = make_scores(structures=("heart", "lung\x1b[2J"))
    lines = [line.split() for line in closing_table(summarise(scores)).splitlines()[2:]]
    assert [line[1] for line in lines] == ["0", "1", "2", "3", "4", "all", "all", "all"]
    assert lines[-2][0] == "lung?[2J"
    assert lines[-1][:4] == ["mean", "all", "120", f"{scores['dice'].mean():.4f}"]


def test_flat_names_are_distinct_and_mlflow_accepts_them(make_scores):
    from mlflow.utils.validation import _validate_metric_name

    structures = ("lung (left)", "lung [left]", "..", "côté/α", "mean")
    flat = flat_scores(summarise(make_scores(cases=4, structures=structures)), "1")
    assert sum(name.split("/")[-1] == "dice" for name in flat) == len(structures) + 1
    for name in flat:
        _validate_metric_name(name)
