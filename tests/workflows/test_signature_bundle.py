import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from monai.bundle import ConfigWorkflow, run, verify_metadata, verify_net_in_out

from monai_shapes.errors import InputError, telling_cause
from monai_shapes.networks.hbsn import WEIGHTS
from monai_shapes.tables import read_table
from monai_shapes.training.fold import FoldTraining
from scripts.studies.signature_accuracy import soft_ellipse

CONFIGS = Path(__file__).parents[2] / "bundles" / "hbsn_signature" / "configs"
BRIEF = {"epochs": 2, "shapes_per_epoch": 4, "batch_size": 2, "val_shapes": 2, "device": "cpu"}


def train(folder, **options):
    run("training", config_file=str(CONFIGS / "train.yaml"), output_dir=str(folder), **BRIEF | options)
    return folder / "bundle"


def infer(masks, folder, **options):
    config = str(CONFIGS / "inference.yaml")
    run("inference", config_file=config, dataset_dir=str(masks), output_dir=str(folder), **options)
    return read_table(folder / "signatures.csv").set_index("case")


def refusal(action, *args, **options):
    with pytest.raises((InputError, RuntimeError)) as caught:
        action(*args, **options)
    cause = telling_cause(caught.value)
    assert isinstance(cause, InputError)
    return str(cause)


@pytest.fixture
def masks(tmp_path):
    (folder := tmp_path / "masks").mkdir()
    oval = soft_ellipse(2)[0, 0].round().byte().numpy()
    cv2.imwrite(str(folder / "ones.png"), oval)
    cv2.imwrite(str(folder / "$pair_{$.jpg"), 255 * np.hstack([oval, oval[::2, ::2].repeat(2, 0)]))
    cv2.imwrite(str(folder / "empty.png"), 0 * oval)
    return folder


@pytest.mark.parametrize("exact", [False, True])
def test_inference_writes_each_masks_signature_and_says_what_it_described(masks, tmp_path, exact):
    table = infer(masks, tmp_path / "out", exact=exact, save_plots=exact)
    assert sorted(table["shape"]) == ["empty", "largest piece", "whole"]
    for case, shape in table["shape"].items():
        centre = np.load(tmp_path / "out" / f"{case}.npy")[:, 64, 64]
        assert centre == pytest.approx([0 if shape == "empty" else 1 / 3, 0], abs=0.03)
        assert (tmp_path / "out" / "plots" / f"{case}.png").exists() == exact


def test_the_exact_solver_is_the_default_unless_weights_are_given(masks, tmp_path):
    choices = [{}, {"exact": True}, {"pretrained": str(WEIGHTS)}, {"exact": False}]
    default, exact, given, network = (
        infer(masks / "ones.png", tmp_path / str(index), save_plots=False, **options)["mean_modulus"].item()
        for index, options in enumerate(choices)
    )
    assert default == exact != given == network


def test_inference_replaces_only_its_own_files(masks, tmp_path):
    infer(masks, masks, save_plots=False)
    assert len(infer(masks, masks, save_plots=False)) == 3
    (masks / "ones.npy").write_text("mine")
    assert "ones.npy" in refusal(infer, masks, masks)
    assert (masks / "ones.npy").read_text() == "mine"


def test_a_stopped_training_goes_on_to_the_same_weights(tmp_path, monkeypatch):
    whole, start_epoch = train(tmp_path / "whole"), FoldTraining._start_epoch

    def stop_at_second_epoch(training):
        if training.history:
            raise InputError("stopped")
        start_epoch(training)

    with monkeypatch.context() as patch:
        patch.setattr(FoldTraining, "_start_epoch", stop_at_second_epoch)
        assert refusal(train, tmp_path / "parts") == "stopped"
    first, second = (
        torch.load(bundle / "models" / "model.pt") for bundle in (whole, train(tmp_path / "parts"))
    )
    torch.testing.assert_close(first, second)
    assert "`lr`" in refusal(train, tmp_path / "parts", lr=0.1)
    (tmp_path / "history.csv").write_text("mine")
    assert "history.csv" in refusal(train, tmp_path)


@pytest.mark.slow
def test_a_trained_variant_predicts_from_its_own_code_and_weights(masks, tmp_path):
    bundle = train(tmp_path / "run", **{"network_def#post_stn": False})
    command = [sys.executable, "-m", "monai.bundle", "run", "inference", "--dataset_dir", masks]
    subprocess.run(
        [*command, "--config_file", bundle / "configs" / "inference.yaml"], cwd=tmp_path, check=True
    )
    assert "monai_shapes" not in (bundle / "configs" / "inference.yaml").read_text()
    # Four steps leave it far from the 1/3 that the package's weights give.
    assert 0 < np.hypot(*np.load(tmp_path / "signatures" / "ones.npy")[:, 64, 64]) < 0.2


@pytest.mark.parametrize(("config", "kind"), [("train.yaml", "train"), ("inference.yaml", "infer")])
def test_the_configs_have_monais_standard_properties(config, kind):
    workflow = ConfigWorkflow(str(CONFIGS / config), workflow_type=kind)
    workflow.initialize()
    assert workflow.check_properties() == []


def test_the_metadata_describes_the_network(real_data):
    metadata = str(CONFIGS / "metadata.json")
    verify_net_in_out("network_def", metadata, str(CONFIGS / "inference.yaml"), device="cpu")
    verify_metadata(metadata, str(real_data / "monai-metadata-schema.json"))
