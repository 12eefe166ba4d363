import re

import numpy as np
import pandas as pd
import pytest

from monai_shapes.files import write_json
from monai_shapes.geometry.measurements import MEASUREMENTS
from monai_shapes.reports.compare import compare
from monai_shapes.reports.paper.agreement import agreement, agreement_table, icc
from monai_shapes.reports.paper.methods import Methods
from monai_shapes.reports.paper.tables import score_table
from monai_shapes.reports.publishing import publish
from monai_shapes.run_folder.run import Run, read_summary
from monai_shapes.tables import read_table, write_table

TRAINING = {
    "network_def#_target_": "monai_shapes.PyramidUNet",
    "loss#loss#_target_": "monai_shapes.DiceBCELoss",
    "optimizer#_target_": "torch.optim.AdamW",
    "train#preprocessing#_target_": "monai_shapes.BatchAugmentation",
    "encoder": "vit_small_patch14_reg4_dinov2.lvd142m",
    "pretrained": True,
    "epochs": 7,
    "batch_size": 8,
    "lr": 0.001,
    "shape_loss": "none",
    "mirror": True,
    "max_rotation": 20.0,
    "conformal_prob": 0.5,
    "conformal_alpha": 0.3,
}


def measured(scores, predicted, true):
    sizes = dict.fromkeys(MEASUREMENTS, predicted) | {f"true_{name}": true for name in MEASUREMENTS}
    return scores[["case", "group", "fold", "structure"]].assign(unit="mm", **sizes)


def test_icc_is_that_of_shrout_and_fleisss_worked_example():
    ratings = np.array([[9, 2, 5, 8], [6, 1, 3, 2], [8, 4, 6, 8], [7, 1, 2, 6], [10, 5, 6, 9], [6, 2, 4, 7]])
    assert icc(6, ratings.mean(0), np.cov(ratings.T)) == pytest.approx(0.29, abs=0.005)


def test_agreement_recovers_a_known_bias_spread_and_icc():
    random = np.random.default_rng(0)
    size = random.normal(1e6, 4, 4000)
    predicted, true = size + 2 + random.normal(0, 1, 4000), size + random.normal(0, 1, 4000)
    found = agreement(pd.DataFrame({"group": range(4000), "predicted": predicted, "true": true}))
    spread = 1.96 * np.sqrt(2)
    for name, truth in {
        "bias": 2,
        "lower_limit": 2 - spread,
        "upper_limit": 2 + spread,
        "icc": 16 / 19,
    }.items():
        assert found[f"{name}_low"] < truth < found[f"{name}_high"]
        assert found[name] == pytest.approx(truth, abs=0.02 if name == "icc" else 0.08)


def test_copies_of_a_patients_image_do_not_narrow_the_intervals():
    random = np.random.default_rng(0)
    pairs = pd.DataFrame({"group": range(30), "predicted": random.random(30), "true": random.random(30)})
    once, often = agreement(pairs), agreement(pd.concat([pairs] * 9))
    assert (often["bias_low"], often["bias_high"]) == pytest.approx((once["bias_low"], once["bias_high"]))


def test_a_miss_has_size_0_and_units_are_kept_apart(make_scores):
    rows = measured(make_scores(cases=8), [np.nan, *[10.0] * 7], 10.0).assign(unit=["mm"] * 4 + ["px"] * 4)
    table = agreement_table(rows).set_index(["unit", "measurement"])[["masks", "bias"]]
    assert table.loc["mm", "perimeter"].tolist() == [4, -2.5]
    assert table.loc["mm", "solidity"].tolist() == [3, 0]
    assert table.loc["px", "perimeter"].tolist() == [4, 0]


def test_the_table_has_the_folds_deviation_and_the_images_quartiles(make_scores):
    scores = make_scores(cases=4, folds=2).assign(dice=[0.0, 0.4, 0.6, 1.0])
    row = score_table(scores).set_index("measure").loc["dice"]
    expected = {
        "mean": 0.5,
        "fold_mean": 0.5,
        "fold_sd": 0.6 / np.sqrt(2),
        "q1": 0.3,
        "median": 0.5,
        "q3": 0.7,
    }
    assert row[list(expected)].to_dict() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("settings", "said", "unsaid"),
    [
        (
            {},
            ["pretrained", "dinov2", "7 epochs with AdamW", "flips", "20°", "conformal", "5 folds"],
            ["mirrored"],
        ),
        ({"mirror": False, "conformal_prob": 0, "pretrained": False}, ["scratch"], ["flips", "conformal"]),
        ({"shape_loss": "exact", "shape_weight": 0.2, "optimizer#lr": 0.3}, ["weight 0.2", "rate 0.3"], []),
        ({"flip_averaging": True, "init_from": "abc"}, ["mirrored", "fine-tuned"], ["pretrained"]),
    ],
)
def test_the_methods_follow_the_settings_and_cite_what_they_name(
    make_run, make_scores, settings, said, unsaid
):
    run = Run(make_run("run", make_scores(), finished=[2, 3], **TRAINING | settings))
    summary = read_summary(run.folder) | {"plan": {"grid": [224, 224]}}
    methods = Methods(summary, run.splits, has_agreement=False)
    assert [
        text for text in (*said, "folds 2 and 3 alone", "224 × 224") if text not in methods.paragraph
    ] == []
    assert [text for text in unsaid if text in methods.markdown()] == []
    assert re.findall(r"\[(\d+)]", methods.markdown()) == [str(n + 1) for n in range(len(methods.references))]


def test_publishing_fills_paper_and_leaves_the_users_files(make_run, make_scores):
    scores = make_scores(cases=12, folds=1, structures=("50%_of #1", "lung"))
    run = Run(make_run("run", scores, trained=False))
    write_json(run.folder / "run.json", read_summary(run.folder))
    write_table(scores.drop(columns=["sensitivity", "precision"]), run.fold_folder(0) / "scores.csv")
    write_table(measured(scores, scores["dice"], 1.0), run.fold_folder(0) / "measurements.csv")
    run.finish(0)
    (run.folder / "measurements.csv").write_text("mine")
    (paper := run.folder / "paper").mkdir()
    (paper / "methods.md").write_text("mine")

    assert publish(run)["scores"]["mean"]["all"]["sensitivity"] == pytest.approx(scores["dice"].mean())
    assert (run.folder / "measurements.csv").read_text() == (paper / "methods.md").read_text() == "mine"
    assert r"50\%\_of \#1 & Area (mm$^2$) & 12 & 1.00 & $-$0." in (paper / "agreement.tex").read_text()
    assert "Bland–Altman" in (run.folder / "report.html").read_text(encoding="utf-8")
    for figure in ("scores", "bland_altman"):
        assert (paper / f"{figure}.pdf").read_bytes().startswith(b"%PDF")
        assert "<image" not in (paper / f"{figure}.svg").read_text(encoding="utf-8")


def test_compare_sets_each_runs_scores_side_by_side(make_run, make_scores, tmp_path):
    runs = {name: make_scores(dice=dice) for name, dice in (("ours", 0.8), ("theirs", 0.6))}
    compare([make_run(*run) for run in runs.items()], output_dir=tmp_path / "out")
    table = read_table(tmp_path / "out" / "results.csv").head(2)
    assert dict(zip(table["run"], table["median"], strict=True)) == pytest.approx(
        {name: scores["dice"].median() for name, scores in runs.items()}
    )
    assert r"$\pm$" in (tmp_path / "out" / "results.tex").read_text()
