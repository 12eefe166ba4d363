import re

import numpy as np
import pytest
from PIL import Image

from monai_shapes.errors import InputError
from monai_shapes.metrics.measures import MEASURES
from monai_shapes.reports.compare import compare
from monai_shapes.tables import read_table


def by_measure(comparison):
    return comparison.table.set_index("measure")


def test_verdicts_follow_each_measures_direction_in_any_row_order(make_run, make_scores):
    first, better = make_scores(), make_scores(dice=0.8, seed=1)
    runs = [make_run("first", first), make_run("better", better[::-1], minutes=3.5)]
    table = by_measure(compare(runs))
    assert table["verdict"][:4].tolist() == ["better", "better", "no clear difference", "no clear difference"]
    assert table.loc["dice", "difference"] == pytest.approx(better["dice"].mean() - first["dice"].mean())
    assert table.loc["dice", "low"] < 0.1 < table.loc["dice", "high"]
    assert table.loc["minutes", "difference"] == 1.5
    assert by_measure(compare(runs[::-1]))["verdict"][:2].tolist() == ["worse", "worse"]


def test_pairing_finds_a_gain_far_below_the_spread_between_cases(make_run, make_scores):
    scores = make_scores()
    runs = [make_run("a", scores), make_run("b", scores.assign(dice=scores["dice"] + 0.001)[::-1])]
    assert by_measure(compare(runs)).loc["dice", "verdict"] == "better"


def test_a_gain_in_one_fold_alone_is_only_perhaps(make_run, make_scores):
    scores = make_scores(cases=150)
    runs = [
        make_run("a", scores),
        make_run("b", scores.assign(dice=scores["dice"] + 0.1 * (scores["fold"] == 0))),
    ]
    assert by_measure(compare(runs)).loc["dice", "verdict"] == "perhaps better"
    assert by_measure(compare(runs, folds=[0])).loc["dice", "verdict"] == "perhaps better"
    assert by_measure(compare(runs, folds=[2, 3, 4])).loc["dice", ["masks", "difference"]].tolist() == [90, 0]


def test_structures_are_averaged_unless_one_is_named(make_run, make_scores):
    scores = make_scores(structures=("heart", "lung"))
    changed = scores.assign(dice=scores["dice"] + 0.1 * (scores["structure"] == "heart"))
    runs = [make_run("a", scores), make_run("b", changed)]
    assert by_measure(compare(runs)).loc["dice", "difference"] == pytest.approx(0.05)
    assert by_measure(compare(runs, structure="heart")).loc["dice", "difference"] == pytest.approx(0.1)
    with pytest.raises(InputError, match=r"liver.*heart, lung"):
        compare(runs, structure="liver")


def test_what_is_left_out_is_said(make_run, make_scores):
    scores = make_scores()
    scores.loc[0, [*MEASURES, "true_pixels"]] = [np.nan] * len(MEASURES) + [0]
    other = scores.assign(in_mm=1)
    other.loc[0, "false_alarm"], other.loc[1, "signature_distance"] = 1, np.nan
    comparison = compare([make_run("a", scores), make_run("b", other, notes=["Leak: it saw 3 images."])])
    assert by_measure(comparison)["masks"][:3].to_dict() == {
        "dice": 59,
        "shape_fault": 59,
        "signature_distance": 58,
    }
    assert "b: Leak: it saw 3 images." in str(comparison)
    assert "HD95 is left out" in str(comparison)
    assert "False alarms on them: 0 by a, 1 by b" in str(comparison)


@pytest.mark.parametrize(
    ("scores", "run", "reason"),
    [
        ({}, {"fingerprint": "other"}, "different data.*pixels or masks"),
        ({"cases": 50}, {"fingerprint": "other"}, "different data.*cases 60 against 50"),
        ({"folds": 3}, {"folds": 3}, "different folds.*folds 5 against 3"),
        ({}, {"finished": [0, 1]}, "b has no scores for fold 2, 3, 4.*among 0, 1"),
        ({}, {"finished": []}, "no scores to compare"),
    ],
)
def test_runs_that_cannot_be_paired_are_refused_with_the_reason(make_run, make_scores, scores, run, reason):
    with pytest.raises(InputError, match=reason):
        compare([make_run("a", make_scores()), make_run("b", make_scores(**scores), **run)])


@pytest.mark.parametrize("copies", [1, 2])
def test_one_run_is_not_enough(make_run, make_scores, copies):
    with pytest.raises(InputError, match="two or more"):
        compare([make_run("a", make_scores())] * copies)


def test_files_hold_the_table_and_names_stay_text(make_run, make_scores, tmp_path):
    runs = [
        make_run(name, make_scores(seed=seed)) for seed, name in enumerate(["$\\x{$", "=a_b|<i>&é%", "c"])
    ]
    comparison = compare(runs, output_dir=tmp_path / "out")
    files = {path.suffix: path for path in (tmp_path / "out").glob("comparison.*")}
    table = read_table(files[".csv"])
    assert table["difference"].tolist() == pytest.approx(comparison.table["difference"].tolist())
    assert table["run"].tolist() == ["'=a_b|<i>&é%"] * 5 + ["c"] * 5
    assert r"| =a\_b\|\<i\>\&é% | Dice |" in files[".md"].read_text(encoding="utf-8")
    latex = files[".tex"].read_text(encoding="utf-8")
    assert r"=a\_b\textbar{}\textless{}i\textgreater{}\&é\% & Dice &" in latex
    assert {len(re.findall(r"(?<!\\)&", line)) for line in latex.splitlines() if line.endswith("\\")} == {9}
    assert Image.open(files[".png"]).width > 1000


def test_its_own_files_are_replaced_but_never_a_users_or_an_edited_one(make_run, make_scores, tmp_path):
    runs = [make_run("a", make_scores()), make_run("b", make_scores(seed=1))]
    notes = tmp_path / "comparison.md"
    notes.write_text("mine")
    with pytest.raises(InputError, match=r"comparison\.md"):
        compare(runs, output_dir=tmp_path)
    assert list(tmp_path.glob("*comparison*")) == [notes]
    assert notes.read_text() == "mine"

    notes.unlink()
    compare(runs, output_dir=tmp_path)
    compare(runs[::-1], output_dir=tmp_path)
    assert notes.read_bytes().startswith(b"Against b")
    notes.write_bytes(notes.read_bytes() + b"A remark.")
    with pytest.raises(InputError, match="would be replaced"):
        compare(runs, output_dir=tmp_path)
