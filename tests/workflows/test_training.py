import json
import shlex
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
import yaml
from filelock import FileLock
from mlflow import MlflowClient
from PIL import Image

from monai_shapes import InputError, write_phantoms
from tests.commands import BUNDLES, TINY, TRAIN, bundle_command, read_mask, run_here, shell


def dice(first, second):
    return 2 * (first & second).sum() / (first.sum() + second.sum())


def summary(run):
    return json.loads((run / "summary.json").read_text())


def test_the_reported_dice_is_that_of_the_saved_masks_at_native_size(trained, phantoms):
    scores = pd.read_csv(trained.run / "scores.csv")
    assert len(scores) == len(scores.drop_duplicates(["case", "structure"])) == 24 * 2
    recomputed = [
        dice(
            read_mask(trained.run / "predictions" / row.structure / f"{row.case}.png"),
            read_mask(phantoms / "masks" / row.structure / f"{row.case}.png"),
        )
        for row in scores.itertuples()
    ]
    assert scores["dice"].tolist() == pytest.approx(recomputed)
    assert summary(trained.run)["scores"]["mean"]["all"]["dice"] == pytest.approx(np.mean(recomputed))
    assert f"{np.mean(recomputed):.4f}" in trained.output
    assert np.mean(recomputed) > 0.7


def test_masks_unrelated_to_their_images_score_at_chance(trained, tmp_path):
    """A network that had seen a held-out image could recall its square, and beat every constant answer."""
    random, truths = np.random.default_rng(0), []
    for folder in ("images", "masks"):
        (tmp_path / "data" / folder).mkdir(parents=True)
    for index in range(12):
        mask = np.zeros((64, 80), bool)
        top, left = random.integers(0, 40), random.integers(0, 56)
        mask[top : top + 24, left : left + 24] = True
        truths.append(mask)
        noise = Image.fromarray(random.integers(0, 256, (8, 10), np.uint8)).resize((80, 64))
        noise.save(tmp_path / "data" / "images" / f"{index}.png")
        Image.fromarray(mask).save(tmp_path / "data" / "masks" / f"{index}.png")
    still = {"train#preprocessing": None, "epochs": 60, "val_interval": 60, "folds": 2, "fold": 0}
    run_here(
        "training",
        TRAIN,
        trained.home,
        dataset_dir=tmp_path / "data",
        output_dir=tmp_path / "run",
        **TINY | still,
    )
    evaluate = tmp_path / "run" / "bundle" / "configs" / "evaluate.yaml"
    run_here("evaluation", evaluate, tmp_path, dataset_dir=tmp_path / "data", output_dir="all")
    seen = pd.read_csv(tmp_path / "run" / "splits.csv")["fold"] != 0
    assert pd.read_csv(tmp_path / "all" / "scores.csv")["dice"][seen].mean() > 0.6
    cover = np.mean(truths, axis=0)
    chance = max(np.mean([dice(cover > level, truth) for truth in truths]) for level in np.unique(cover))
    assert summary(tmp_path / "run")["scores"]["mean"]["all"]["dice"] <= chance


def test_mlflow_holds_a_parent_and_its_folds_with_the_same_names(trained):
    client = MlflowClient(f"sqlite:///{trained.home / 'mlflow.db'}")
    experiment = client.get_experiment_by_name("monai-shapes").experiment_id
    runs = client.search_runs([experiment], f"tags.run_folder_id = '{summary(trained.run)['id']}'")
    by_fold = {run.data.tags["fold"]: run for run in runs}
    assert sorted(run.data.tags["fold"] for run in runs) == ["0", "1", "2", "all"]
    for fold, run in by_fold.items():
        assert run.info.status == "FINISHED"
        assert run.data.params["epochs"] == "20"
        assert run.data.metrics["dice"] == pytest.approx(summary(trained.run)["scores"]["mean"][fold]["dice"])
        assert "cyst/hd95" in run.data.metrics
    parent, child = by_fold["all"].info.run_id, by_fold["1"]
    assert child.data.tags["mlflow.parentRunId"] == parent
    assert [point.step for point in client.get_metric_history(child.info.run_id, "loss")] == [*range(1, 21)]
    assert client.list_artifacts(child.info.run_id, "overlays")
    assert "report.html" in [artifact.path for artifact in client.list_artifacts(parent)]


def test_repeating_a_finished_command_leaves_the_durations_in_mlflow(trained):
    client = MlflowClient(f"sqlite:///{trained.home / 'mlflow.db'}")
    experiment = client.get_experiment_by_name("monai-shapes").experiment_id

    def endings():
        runs = client.search_runs([experiment], f"tags.run_folder_id = '{summary(trained.run)['id']}'")
        return {run.data.tags["fold"]: (run.info.status, run.info.end_time) for run in runs}

    before = endings()
    run_here("training", TRAIN, trained.home, output_dir="run", **trained.options)
    assert len(before) == 4
    assert endings() == before


@pytest.mark.parametrize(("choice", "is_on"), [({}, False), ({"MLFLOW_DISABLE_TELEMETRY": "false"}, True)])
def test_telemetry_is_off_unless_the_user_turns_it_on(tmp_path, choice, is_on):
    """MLflow's client connects at its first event, and none happens here."""
    script = "import mlflow, monai_shapes; print(bool(mlflow.telemetry.get_telemetry_client()))"
    bare = {"HOME": str(tmp_path)} | choice  # MLflow is silent wherever it sees signs of a test.
    assert subprocess.check_output([sys.executable, "-c", script], env=bare, text=True).endswith(f"{is_on}\n")


def test_the_bundle_holds_the_lowest_fold_and_no_path_or_case_name(trained, phantoms):
    models = trained.bundle / "models"
    assert (models / "model.pt").read_bytes() == (trained.run / "fold_0" / "model.pt").read_bytes()
    first, second = (torch.load(models / "folds" / f"fold_{k}.pt", weights_only=True) for k in (0, 1))
    assert not torch.equal(first["head.weight"], second["head.weight"])
    for path in filter(lambda path: path.is_file() and path.suffix != ".pyc", trained.bundle.rglob("*")):
        for private in (str(phantoms.parent), str(trained.home), str(TRAIN.parents[3]), "phantom_0"):
            assert private.encode() not in path.read_bytes(), path


def test_a_fold_trained_alone_by_the_reported_command_equals_that_of_the_whole_run(trained, tmp_path):
    command = shlex.split(summary(trained.run)["command"])
    command[0], command[command.index("--output_dir") + 1] = sys.executable, str(tmp_path / "again")
    shell([*command, "--fold", "2"], trained.home)
    whole = pd.read_csv(trained.run / "scores.csv").query("fold == 2").reset_index(drop=True)
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "again" / "scores.csv"), whole)
    assert [path.name for path in (tmp_path / "again/bundle/models/folds").glob("*.pt")] == ["fold_2.pt"]


def test_a_trained_bundles_own_config_keeps_its_recipe_and_takes_new_options(trained, phantoms, tmp_path):
    options = {"dataset_dir": phantoms, "output_dir": tmp_path, "pretrained": False, "epochs": 1, "fold": 0}
    config = trained.bundle / "configs" / "train.yaml"
    run_here("training", config, trained.home, encoder="test_efficientnet", **options)
    assert summary(tmp_path)["settings"]["image_size"] == 64
    assert "encoder.stages.conv_stem.weight" in torch.load(
        tmp_path / "bundle/models/model.pt", weights_only=True
    )
    assert (tmp_path / "bundle/docs/README.md").read_text().count("# Trained") == 1


def test_an_overlay_with_another_network_reaches_every_fold_and_the_bundle(trained, phantoms, tmp_path):
    network = {"_target_": "UNet", "spatial_dims": 2, "in_channels": "@channels", "out_channels": 2}
    network |= {"channels": [4, 8], "strides": [2]}
    (overlay := tmp_path / "overlay.yaml").write_text(yaml.safe_dump({"network_def": network, "lr": "1e-3"}))
    options = {
        "dataset_dir": phantoms,
        "output_dir": tmp_path / "run",
        "image_size": 64,
        "epochs": 1,
        "folds": 2,
    }
    run_here("training", [str(TRAIN), str(overlay)], trained.home, **options)
    for fold in (0, 1):
        assert "model.0.conv.weight" in torch.load(tmp_path / f"run/fold_{fold}/model.pt", weights_only=True)
    run_here("inference", tmp_path / "run/bundle/configs/inference.yaml", tmp_path, dataset_dir=phantoms)
    assert len(list((tmp_path / "predictions" / "cyst").glob("*.png"))) == 24


def test_a_mistyped_option_ends_in_one_line_that_names_the_nearest(tmp_path):
    result = shell(bundle_command("training", TRAIN, epoch=3), tmp_path, check=False)
    assert result.returncode == 1
    assert (
        result.stdout.splitlines()[-1] == "Error: train.yaml has no option `epoch`. The nearest is `epochs`."
    )
    assert "Traceback" not in result.stdout
    assert not list(tmp_path.iterdir())


def test_weights_that_cannot_be_downloaded_name_the_offline_option_and_leave_the_folder_free(
    phantoms, tmp_path
):
    options = {"dataset_dir": phantoms, "output_dir": "run", "image_size": 64, "epochs": 1, "fold": 0}
    offline = {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "empty")}
    result = shell(bundle_command("training", TRAIN, **options), tmp_path, check=False, **offline)
    assert "`--pretrained False`" in result.stdout.splitlines()[-1]
    run_here("training", TRAIN, tmp_path, **options | TINY)
    assert summary(tmp_path / "run")["settings"]["pretrained"] is False


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("fold", 3),
        ("mirror", "maybe"),
        ("epochs", 0),
        ("image_size", 100),
        ("device", "gpu"),
    ],
)
def test_unusable_values_are_refused_by_name(phantoms, tmp_path, name, value):
    with pytest.raises(InputError, match=f"`{name}` must be"):
        run_here("training", TRAIN, tmp_path, dataset_dir=phantoms, **TINY | {name: value})


@pytest.mark.parametrize(
    ("bundle", "presets"),
    [
        ("conformal_unet", "auto or foundation or compact or large or paper"),
        ("spgnet", "auto or compact or paper"),
    ],
)
def test_a_wrong_preset_is_answered_with_the_bundles_own(tmp_path, bundle, presets):
    with pytest.raises(InputError, match=f"must be {presets}, not 'big'"):
        run_here("training", BUNDLES / bundle / "configs" / "train.yaml", tmp_path, preset="big")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"epochs": 21}, "`epochs` was 20 and is now 21"),
        ({"optimizer#weight_decay": 0.5}, "`optimizer#weight_decay` was None and is now 0.5"),
        ({"fold": "none"}, "`cross_validation` was True"),
    ],
)
def test_other_settings_in_a_used_folder_are_refused(trained, change, message):
    with pytest.raises(InputError, match=message):
        run_here("training", TRAIN, trained.home, output_dir="run", **trained.options | change)


def test_changed_data_in_a_used_folder_is_refused(trained, phantoms, tmp_path):
    changed = shutil.copytree(phantoms, tmp_path / "data")
    mask = changed / "masks" / "cyst" / "phantom_003.png"
    Image.open(mask).transpose(Image.Transpose.FLIP_TOP_BOTTOM).save(mask)
    with pytest.raises(InputError, match="images or masks have changed"):
        run_here(
            "training", TRAIN, trained.home, output_dir="run", **trained.options | {"dataset_dir": changed}
        )


def test_a_users_files_in_the_output_folder_are_not_replaced(trained, tmp_path):
    for name in ("scores.csv", "splits.csv"):
        (folder := tmp_path / name[:-4]).mkdir()
        (folder / name).write_text("mine")
        with pytest.raises(InputError, match=name):
            run_here("training", TRAIN, tmp_path, output_dir=folder, **trained.options)
        assert (folder / name).read_text() == "mine"


def test_two_processes_cannot_train_one_fold(trained):
    with (
        FileLock(trained.run / ".fold_1.lock"),
        pytest.raises(InputError, match="is training fold 1"),
    ):
        run_here("training", TRAIN, trained.home, output_dir="run", fold=1, **trained.options)
    run_here("training", TRAIN, trained.home, output_dir="run", **trained.options)


def test_a_loss_that_turns_nan_stops_the_run_before_anything_is_saved(trained, tmp_path):
    with pytest.raises(InputError, match="diverged in epoch 1"):
        run_here("training", TRAIN, trained.home, output_dir=tmp_path, **trained.options | {"lr": 1e30})
    assert not list(tmp_path.rglob("*.pt"))


def test_fine_tuning_is_refused_on_seen_images_however_they_are_named_and_saved(trained, phantoms, tmp_path):
    data = write_phantoms(tmp_path / "data", count=9, colour=True, structures=2, seed=1)
    options = TINY | {"dataset_dir": data, "init_from": trained.bundle, "epochs": 1, "lr": 1e-5, "fold": 0}
    run_here("training", TRAIN, trained.home, output_dir=tmp_path / "tuned", **options)
    assert summary(tmp_path / "tuned")["scores"]["mean"]["all"]["dice"] > 0.6

    seen = pd.read_csv(trained.run / "splits.csv").query("fold == 1")["case"].iloc[0]
    for folder in ("images", "masks/lesion", "masks/cyst"):
        Image.open(phantoms / folder / f"{seen}.png").save(data / folder / "renamed.bmp")
    for source in (trained.bundle, tmp_path / "tuned" / "bundle"):
        with pytest.raises(InputError, match="was trained on"):
            run_here("training", TRAIN, tmp_path, output_dir="leak", **options | {"init_from": source})


def test_fold_none_trains_one_model_on_everything_even_with_other_structures(trained, tmp_path):
    data = write_phantoms(tmp_path / "data", count=2, colour=True, seed=2)
    options = TINY | {"dataset_dir": data, "init_from": trained.bundle, "epochs": 1, "fold": "none"}
    run_here("training", TRAIN, trained.home, output_dir=tmp_path / "run", **options)
    assert summary(tmp_path / "run")["scores"] == {}
    assert len(json.loads((tmp_path / "run/bundle/models/model.seen.json").read_text())) == 24 - 8 + 2


def test_a_run_among_the_images_is_not_taken_for_data(tmp_path, phantoms):
    for image in sorted(phantoms.glob("images/*"))[:6]:
        shutil.copy(image, tmp_path)
        shutil.copy(phantoms / "masks" / "cyst" / image.name, tmp_path / f"{image.stem}_mask.png")
    for fold in (0, 1):
        run_here("training", TRAIN, tmp_path, dataset_dir=".", output_dir="run", epochs=1, fold=fold, **TINY)
    assert len(pd.read_csv(tmp_path / "run" / "scores.csv")) == 4
