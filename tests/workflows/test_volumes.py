"""Training on volumes and loops, and what follows, by the product's own commands."""

import shutil
import sys
from contextlib import chdir

import nibabel
import numpy as np
import pandas as pd
import pytest
import torch
from monai import metrics
from PIL import Image

import monai_shapes
from monai_shapes.bundle.config import Config
from monai_shapes.commands.measure import measure
from monai_shapes.commands.score import score
from tests.commands import SEGMENTERS, TINY, run_here, shell
from tests.data.makers import save
from tests.volumes.makers import (
    SPACING,
    as_bytes,
    blob,
    read_itk,
    save_hearts,
    save_itk,
    save_seg,
    save_series,
    save_video,
    tissue,
)


def train(data, folder, **options):
    options = TINY | {"fold": 0} | options
    if options.get("bundle") == "spgnet":  # Its network is its own.
        options = {name: value for name, value in options.items() if name not in ("encoder", "lr")}
    with chdir(folder):
        return monai_shapes.cross_validate(data, output_dir=folder / "run", **options)


@pytest.fixture(scope="module")
def hearts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hearts")
    return save_hearts(folder / "data"), train(folder / "data", folder, epochs=8)


@pytest.fixture(scope="module")
def series(tmp_path_factory):
    """Thin slices with SEG masks, so that the network also sees neighbours."""
    folder = tmp_path_factory.mktemp("series")
    for index in range(3):
        files = save_series(
            folder / f"scan{index}",
            tissue(blob(index), index),
            patient=f"p{index}",
            heights=0.8 * np.arange(9),
        )
        save_seg(folder / f"seg{index}.dcm", files, {"organ": blob(index)})
    return folder


def test_a_runs_scores_are_monais_of_the_volumes_that_it_saved(hearts):
    data, run = hearts
    assert (len(run.scores), run.scores["dice"].mean() > 0.6) == (4 * 3, True)
    sizes = pd.read_csv(run.folder / "measurements.csv").set_index(["case", "structure"])
    for row in run.scores.itertuples():
        saved = nibabel.load(run.folder / "predictions" / row.structure / f"{row.case}.nii.gz")
        true = nibabel.load(data / row.case[:10] / f"{row.case}_gt.nii.gz")
        np.testing.assert_allclose(saved.affine, true.affine)
        value = run.summary["data"]["structures"].index(row.structure) + 1
        pair = [torch.from_numpy(m)[None, None] for m in (saved.get_fdata() == 1, true.get_fdata() == value)]
        hd95 = metrics.HausdorffDistanceMetric(include_background=True, percentile=95)(
            *pair, spacing=(1.5, 1.5, 10.0)
        )
        assert (row.dice, row.hd95) == pytest.approx(
            (float(metrics.DiceMetric()(*pair)), float(hd95)), rel=1e-4
        )
        volumes = sizes.loc[(row.case, row.structure), ["volume_ml", "true_volume_ml"]].tolist()
        assert volumes == pytest.approx([0.0225 * int(mask.sum()) for mask in pair], rel=1e-4)
    assert "Volume (ml)" in (run.folder / "report.html").read_text()
    assert Image.open(next(run.folder.glob("fold*/**/overlays/*.jpg"))).width > 512


def test_python_and_monai_labels_transforms_give_the_runs_own_masks(hearts):
    data, run = hearts
    case, names = run.scores["case"][0], run.summary["data"]["structures"]
    saved = np.stack([read_itk(run.folder / "predictions" / name / f"{case}.nii.gz") for name in names])
    result = run.model.predict(path := data / case[:10] / f"{case}.nii.gz")
    np.testing.assert_array_equal(list(result.masks.values()), saved)
    assert all(0 < value <= 1 for value in result.expected_dice.values())
    config = Config.read(run.folder / "bundle" / "configs" / "inference.yaml")
    item = config.build("preprocessing")({"image": str(path)})
    with torch.no_grad():
        item["pred"] = config.build("inferer")(item["image"][None], network_of(run))[0]
    labels = config.build("postprocessing")(item)["pred"]
    np.testing.assert_array_equal(labels.T, np.tensordot([1, 2, 3], saved, 1))


def network_of(run):
    network = Config.read(run.folder / "bundle" / "configs" / "inference.yaml").build("network_def")
    network.load_state_dict(torch.load(run.folder / "bundle" / "models" / "model.pt"))
    return network.eval()


def test_score_repeats_a_runs_scores_without_pytorch(hearts, tmp_path):
    data, run = hearts
    script = "import sys; from monai_shapes.commands.cli import main; main(); print('torch' in sys.modules)"
    arguments = ["score", run.folder, data, "--output_dir", "again", "--folds", "3", "--fold", "0"]
    assert shell([sys.executable, "-c", script, *arguments], tmp_path).stdout.endswith("False\n")
    columns = ["case", "structure", "dice", "hd95"]
    pd.testing.assert_frame_equal(
        pd.read_csv(tmp_path / "again" / "scores.csv")[columns], run.scores[columns]
    )


def test_measure_gives_each_volume_and_finds_the_odd_one(tmp_path):
    masks = [blob(index) for index in range(5)]
    masks[3][2:5, 12:15, :30] = True
    for index, mask in enumerate(masks):
        save_itk(tmp_path / "masks" / f"v{index}.nrrd", mask)
    measure(tmp_path / "masks", output_dir=tmp_path / "out")
    expected = np.sum(masks, (1, 2, 3)) * np.prod(SPACING) / 1000
    np.testing.assert_allclose(
        pd.read_csv(tmp_path / "out" / "measurements.csv")["volume_ml"], expected, 1e-4
    )
    assert pd.read_csv(tmp_path / "out" / "shapes.csv")["case"][0] == "v3"


def test_score_reads_dicom_seg(series, tmp_path):
    for index in range(3):
        shutil.copy(series / f"seg{index}.dcm", tmp_path / f"scan{index}.seg.dcm")
    score(tmp_path, dataset_dir=series, output_dir=tmp_path / "run", folds=3)
    assert pd.read_csv(tmp_path / "run" / "scores.csv")["dice"].tolist() == [1, 1, 1]


@pytest.mark.slow
@pytest.mark.parametrize("bundle", SEGMENTERS)
def test_each_bundle_learns_from_series_and_writes_a_seg(series, tmp_path, bundle):
    run = train(series, tmp_path, bundle=bundle, epochs=15)
    assert (run.summary["plan"]["neighbours"], run.scores["dice"].item() > 0.7) == (2, True)
    config = run.folder / "bundle" / "configs" / "inference.yaml"
    run_here("inference", config, tmp_path, dataset_dir=series, output_dir="out", output_format="dicom_seg")
    score(tmp_path / "out", dataset_dir=series, output_dir=tmp_path / "again", folds=3, fold=0)
    assert pd.read_csv(tmp_path / "again" / "scores.csv")["dice"].item() == run.scores["dice"].item()


@pytest.mark.slow
def test_loops_are_trained_and_scored_on_two_frames_each(tmp_path):
    for case in range(3):
        save_video(tmp_path / "data" / "videos" / f"loop{case}.avi", as_bytes(tissue(blob(case), case)))
        for frame in (2, 4):
            save(tmp_path / "data" / "masks" / f"loop{case}_{frame}.png", blob(case)[frame] * np.uint8(255))
    run = train(tmp_path / "data", tmp_path, epochs=40, first_frame=0)
    (row,) = run.scores.itertuples()
    saved = read_itk(run.folder / "predictions" / "foreground" / f"{row.case}.nii.gz") > 0
    ours, true = saved[[2, 4]], blob(int(row.case[-1]))[[2, 4]]
    assert row.dice == pytest.approx(2 * (ours & true).sum() / (ours.sum() + true.sum()), abs=1e-4)
    assert (row.dice > 0.7, saved[3].any()) == (True, True)
    assert pd.read_csv(run.folder / "measurements.csv")["frame"].tolist() == [2, 4]
