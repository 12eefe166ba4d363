"""Finished and stopped runs of all five bundles, as the release of format 1 left them, on the installed code.

They were trained on phantoms in float32, with encoders of a quarter of the width. Never make them again.
"""

import tarfile
from contextlib import chdir
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import timm
import torch

import monai_shapes
from monai_shapes import InputError
from monai_shapes.files import read_json
from monai_shapes.networks.spgnet.network import PRESETS
from monai_shapes.reports.compare import compare
from monai_shapes.run_folder.run import read_summary
from tests.commands import BUNDLES, SEGMENTERS, read_mask, run_here


@pytest.fixture
def options(tmp_path, monkeypatch):
    """Each bundle's, in the folder of the stored runs."""
    with tarfile.open(Path(__file__).with_name("format_1_runs.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.setattr(timm, "create_model", partial(timm.create_model, channel_multiplier=0.25))
    monkeypatch.setitem(PRESETS, "compact", replace(PRESETS["compact"], encoder="test_efficientnet"))
    with chdir(tmp_path):
        yield read_json(Path("options.json"))


@pytest.mark.parametrize("bundle", SEGMENTERS)
def test_a_finished_run_predicts_the_same_masks_and_is_fine_tuned(options, bundle):
    run = Path(bundle, "finished")
    model, marked = monai_shapes.load(run, ensemble=False), 0
    for case in pd.read_csv(run / "splits.csv").query("fold == 0")["case"]:
        for structure, mask in model.predict(f"data/images/{case}.png").masks.items():
            assert (mask != read_mask(run / "predictions" / structure / f"{case}.png")).sum() <= 2
            marked += mask.sum()
    assert marked > 1000

    tuning = {"bundle": bundle, "init_from": run, "image_size": 64, "epochs": 1, "lr": 1e-6, "folds": 2}
    with pytest.raises(InputError, match="was trained on"):
        monai_shapes.cross_validate("data", **tuning)
    monai_shapes.cross_validate("data", output_dir="tuned", fold="none", **tuning)
    before, after = (torch.load(folder / "bundle/models/model.pt") for folder in (run, Path("tuned")))
    torch.testing.assert_close(after["head.weight"], before["head.weight"], atol=1e-4, rtol=0)


@pytest.mark.parametrize("bundle", SEGMENTERS)
def test_a_stopped_run_goes_on_with_the_same_command(options, bundle):
    stopped, finished = Path(bundle, "stopped"), Path(bundle, "finished")
    begun, first = pd.read_csv(stopped / "fold_1/history.csv"), (stopped / "fold_0/model.pt").read_bytes()
    config = BUNDLES / bundle / "configs/train.yaml"
    run_here("training", config, ".", output_dir=stopped, precision="float32", **options[bundle])

    went_on, whole = (pd.read_csv(run / "fold_1/history.csv") for run in (stopped, finished))
    assert went_on["seconds"][: len(begun)].tolist() == pytest.approx(begun["seconds"].tolist())
    assert went_on["loss"][len(begun)] == pytest.approx(whole["loss"][len(begun)], rel=0.01)
    assert went_on["lr"].tolist() == pytest.approx(whole["lr"].tolist())
    assert (stopped / "fold_0/model.pt").read_bytes() == first
    assert f"{read_summary(stopped)['scores']['mean']['all']['dice']:.3f}" in str(
        compare([finished, stopped])
    )
    assert monai_shapes.load(stopped).predict("data/images/phantom_000.png").stack.any()


def test_the_signature_networks_runs_go_on_and_predict(options):
    home, configs = Path("hbsn_signature"), BUNDLES / "hbsn_signature" / "configs"
    for run in ("stopped", "finished"):
        run_here("training", configs / "train.yaml", ".", output_dir=home / run, **options["hbsn_signature"])
    went_on, whole = (pd.read_csv(home / run / "history.csv") for run in ("stopped", "finished"))
    assert went_on["loss"].tolist() == pytest.approx(whole["loss"].tolist(), rel=0.05)
    assert read_json(home / "stopped/run.json")["first_format"] == 1

    own = (home / "finished/bundle/configs/inference.yaml").absolute()
    run_here("inference", own, ".", dataset_dir="data/masks/phantom_000.png", output_dir="again")
    now, then = (np.load(folder / "phantom_000.npy") for folder in (Path("again"), home / "signatures"))
    np.testing.assert_allclose(now, then, atol=1e-4)
