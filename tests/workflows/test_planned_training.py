"""What the plan and the data's own rules do to a real training."""

import json
from contextlib import chdir
from functools import partial

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import monai_shapes
from monai_shapes import InputError, training_rows, write_phantoms
from tests.commands import SEGMENTERS, TINY, read_mask
from tests.data.drawn import blob, speck, vessels, write, write_channel_files

PLANNED = {name: value for name, value in TINY.items() if name != "image_size"} | {"fold": 0}


@pytest.fixture
def train(tmp_path):
    with chdir(tmp_path):
        yield partial(monai_shapes.cross_validate, output_dir="run")


def test_tiny_objects_are_found_in_tiles_and_the_bundle_repeats_the_plan(train, tmp_path):
    run = train(write(tmp_path / "data", speck), epochs=10, **PLANNED)
    assert run.scores["dice"].min() > 0.6
    assert run.scores["cl_dice"].notna().all()
    assert run.summary["plan"]["scale"] == run.model.plan.scale == 1
    case = run.scores["case"][0]
    mask = run.model.predict(f"data/images/{case}.png").masks["foreground"]
    np.testing.assert_array_equal(mask, read_mask(f"run/predictions/foreground/{case}.png"))


@pytest.mark.slow
@pytest.mark.parametrize("bundle", SEGMENTERS)
def test_every_bundle_learns_vessels(train, tmp_path, bundle):
    options = {
        "pretrained": False,
        "epochs": 6,
        "batch_size": 4,
        "lr": 0.01,
        "folds": 3,
        "shape_loss": "none",
    }
    run = train(write(tmp_path / "data", partial(vessels, side=600)), bundle=bundle, fold=0, **options)
    assert run.model.plan.fine
    assert run.scores["dice"].mean() > 0.6
    assert any("contour does not suit" in note for note in run.summary["data"]["notes"]) == (
        bundle == "spgnet"
    )


def test_a_shape_loss_that_would_skip_every_mask_is_refused(train, tmp_path):
    with pytest.raises(InputError, match=r"would do nothing: \d% of the masks"):
        train(write(tmp_path / "data", vessels), shape_loss="exact", **PLANNED)


def test_every_channel_file_reaches_the_network(train, tmp_path):
    run = train(write_channel_files(tmp_path / "data"), epochs=25, fold=0, **TINY)
    assert run.scores["dice"].mean() > 0.7
    assert run.model.predict("data/imagesTr/c0_0000.png").masks["target"].any()


def test_ignored_pixels_are_neither_learned_nor_scored(train, tmp_path):
    def half_ignored(random):
        mask = blob(random, (64, 64), 16)
        mask[:, :32] *= 9
        return mask

    data = write(tmp_path / "data", half_ignored, count=12, labels={"lesion": 1, "ignore": 9})
    run = train(data, epochs=25, fold=0, **TINY)
    found = []
    for row in run.scores.itertuples():
        mask, truth = (
            read_mask(f"run/predictions/lesion/{row.case}.png"),
            np.array(Image.open(data / f"masks/{row.case}.png")),
        )
        assert row.predicted_pixels == (mask & (truth != 9)).sum()
        found += mask[truth == 9].tolist()
    assert np.mean(found) > 0.5


def test_a_given_split_trains_on_its_training_part_and_scores_its_test_part_once(train, tmp_path):
    for seed, (part, count) in enumerate({"train": 6, "val": 3, "test": 4}.items()):
        write_phantoms(tmp_path / "data" / part, count=count, seed=seed)
    run = train("data", split="given", epochs=1, **TINY)
    assert len(run.scores) == 3
    assert len(pd.read_csv("run/test/scores.csv")) == 4
    assert len(json.loads((run.folder / "bundle/models/model.seen.json").read_text())) == 6
    scored = (run.folder / "test/scores.csv").stat().st_mtime_ns
    train("data", split="given", epochs=1, **TINY)
    assert (run.folder / "test/scores.csv").stat().st_mtime_ns == scored


def test_train_cases_limits_training_and_not_scoring(train, phantoms):
    run = train(phantoms, train_cases=5, epochs=1, fold=0, **TINY)
    assert len(json.loads((run.folder / "bundle/models/model.seen.json").read_text())) == 5
    assert len(run.scores) == 8 * 2
    with pytest.raises(InputError, match="from 1 to 16"):
        train(phantoms, output_dir="more", train_cases=17, **TINY)


@pytest.mark.parametrize("seed", range(5))
def test_train_cases_takes_whole_groups_outside_the_fold(seed):
    groups = np.random.default_rng(seed).integers(0, 40, 100)
    splits = pd.DataFrame({"group": groups, "fold": groups % 5})
    chosen = splits.loc[training_rows(splits, 2, cases=24, seed=seed)]
    assert 22 <= len(chosen) <= 24
    assert 2 not in set(chosen["fold"])
    assert splits["group"].isin(chosen["group"]).sum() == len(chosen)
