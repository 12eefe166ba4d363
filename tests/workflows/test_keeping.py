"""No command loses a file, mixes up two cases, or takes changed data for the same."""

import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import timm
import torch
from PIL import Image

import monai_shapes
from monai_shapes import InputError, PredictionWriter, write_phantoms
from monai_shapes.prediction.folder import predict_folder
from monai_shapes.reports.compare import compare
from tests.commands import TINY, TRAIN, bundle_command, read_mask, run_here, shell
from tests.data.makers import box, picture, save, save_dicom

BRIEF = TINY | {"epochs": 1}


def predict(trained, cwd, **options):
    run_here("inference", trained.bundle / "configs" / "inference.yaml", cwd, **options)


def write_scans(folder, **tags):
    for index in range(6):
        pixels = picture(index).astype(np.int16) + box(300, dtype=np.int16) - 200
        save_dicom(folder / f"images/c{index}.dcm", pixels, bits=16, **tags)
        save(folder / f"masks/c{index}.png", box())
    return folder


@pytest.fixture(scope="module")
def ct(tmp_path_factory):
    home = tmp_path_factory.mktemp("ct")
    data = write_scans(home / "data", Modality="CT", PixelSpacing=[1, 1])
    with chdir(home):
        run = monai_shapes.cross_validate(data, output_dir="run", fold=0, **BRIEF)
    return SimpleNamespace(home=home, run=run.folder)


def test_another_fold_keeps_what_the_user_put_in_the_bundle(phantoms, tmp_path):
    bundle = tmp_path / "run" / "bundle"
    run_here("training", TRAIN, tmp_path, dataset_dir=phantoms, output_dir="run", fold=0, **BRIEF)
    (bundle / "docs" / "notes.txt").write_text("mine")
    run_here("training", TRAIN, tmp_path, dataset_dir=phantoms, output_dir="run", fold=1, **BRIEF)
    assert (bundle / "docs" / "notes.txt").read_text() == "mine"
    assert not list(tmp_path.glob("run/bundle_*"))

    (bundle / "docs" / "README.md").write_text("edited")
    run_here("training", TRAIN, tmp_path, dataset_dir=phantoms, output_dir="run", fold=2, **BRIEF)
    assert (tmp_path / "run/bundle_before_1/docs/README.md").read_text() == "edited"
    assert len(list(bundle.glob("models/folds/*.pt"))) == 3
    assert (bundle / "LICENSE").read_text().strip().startswith("Apache License")
    facts = json.loads((tmp_path / "run/fold_0/finished.json").read_text())
    assert facts["device"] == monai_shapes.default_device()
    assert facts["precision"] in ("float32", "bfloat16")


def test_two_patients_files_of_one_name_get_a_mask_each(trained, phantoms, tmp_path):
    for patient, index in (("a", 0), ("b", 1), ("a", 0), ("b", 1)):
        image = save(tmp_path / patient / "IM1.png", Image.open(phantoms / f"images/phantom_00{index}.png"))
        predict(trained, tmp_path, dataset_dir=image)
    model, masks = monai_shapes.load(trained.run), tmp_path / "predictions" / "lesion"
    assert sorted(path.name for path in masks.iterdir()) == ["IM1.png", "b_IM1.png"]
    for patient, name in (("a", "IM1.png"), ("b", "b_IM1.png")):
        expected = model.predict(tmp_path / patient / "IM1.png").masks["lesion"]
        np.testing.assert_array_equal(read_mask(masks / name), expected)


def test_inferences_at_once_into_one_folder_lose_no_row(trained, phantoms, tmp_path):
    model, images = monai_shapes.load(trained.run), sorted(phantoms.glob("images/*"))

    def job(start):
        writer = PredictionWriter(
            output_dir=tmp_path, structures=model.structures, save_probabilities=False, save_contours=False
        )
        predict_folder(model, {path.stem: path for path in images[start::4]}, writer)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(job, range(4)))
    assert len(pd.read_csv(tmp_path / "review.csv")) == 2 * len(images)


def test_a_bad_header_and_an_odd_name_do_not_stop_a_folder(trained, phantoms, tmp_path):
    save_dicom(tmp_path / "in" / "flat.dcm", picture(), ImageOrientationPatient=[1, 0, 0, 1, 0, 0])
    for name in (b"caf\xe9.png", b"plain.png"):
        shutil.copy(phantoms / "images/phantom_000.png", tmp_path / "in" / os.fsdecode(name))
    with pytest.raises(InputError, match=r"flat\.dcm"):
        predict(trained, tmp_path, dataset_dir="in")
    assert len(list(tmp_path.glob("predictions/cyst/*.png"))) == 2
    assert len(pd.read_csv(tmp_path / "predictions/review.csv")) == 4


@pytest.mark.parametrize(
    ("tags", "change"),
    [
        ({"Modality": "CT", "PixelSpacing": [2, 2]}, "spacing"),
        ({"Modality": "MR", "PixelSpacing": [1, 1]}, "CT"),
    ],
)
def test_the_same_pixels_under_another_header_are_other_data(ct, tmp_path, tags, change):
    data = write_scans(tmp_path / "data", **tags)
    with pytest.raises(InputError, match=change):
        run_here("training", TRAIN, ct.home, dataset_dir=data, output_dir="run", fold=1, **BRIEF)
    if change == "spacing":
        run_here("training", TRAIN, ct.home, dataset_dir=data, output_dir=tmp_path / "run", fold=0, **BRIEF)
        with pytest.raises(InputError, match="spacing"):
            compare([ct.run, tmp_path / "run"])


def test_a_model_of_hounsfield_units_refuses_a_picture(ct, tmp_path):
    with pytest.raises(InputError, match=r"shot\.png.*8-bit.*Hounsfield"):
        monai_shapes.load(ct.run).predict(save(tmp_path / "shot.png", picture()))


def test_a_copy_in_another_type_counts_as_seen(ct, tmp_path):
    for index in range(6):
        pixels = picture(index).astype(np.uint16) + box(300, dtype=np.uint16)
        save(tmp_path / f"data/images/new{index}.tif", pixels.astype(np.float32))
        save(tmp_path / f"data/masks/new{index}.png", box())
    with pytest.raises(InputError, match="trained on 4 of these"):
        run_here("training", TRAIN, tmp_path, dataset_dir="data", init_from=ct.run, **BRIEF)


def test_paths_and_names_stay_as_typed(tmp_path):
    data = write_phantoms(tmp_path / "1.10", count=6, structures=2)
    for old, new in (("cyst", "null"), ("lesion", "1e3")):
        (data / "masks" / old).rename(data / "masks" / new)
    torch.save(timm.create_model("test_resnet").state_dict(), tmp_path / "a,b.pt")
    options = BRIEF | {"pretrained": "a,b.pt", "encoder": "timm/test_resnet", "fold": 0}
    shell(bundle_command("training", TRAIN, dataset_dir="1.10", output_dir="batch #2", **options), tmp_path)
    config = tmp_path / "batch #2/bundle/configs/inference.yaml"
    shell(bundle_command("inference", config, dataset_dir="1.10", output_dir="2024_01_15"), tmp_path)
    assert {path.parent.name for path in tmp_path.glob("2024_01_15/*/*.png")} == {"null", "1e3"}
    assert "test_resnet" in config.read_text()
    assert "timm/test_resnet" in config.with_name("train.yaml").read_text()


def test_evaluation_scores_exactly_what_inference_writes(trained, tmp_path):
    data = write_phantoms(tmp_path / "data", count=4, colour=True, structures=2, seed=7)
    for image in data.glob("images/*"):  # Two objects, so that the post-processing matters.
        for path in data.glob(f"**/{image.name}"):
            save(path, np.tile(pixels := np.array(Image.open(path)), (1, 2, 1)[: pixels.ndim]))
    options = {"dataset_dir": data, "largest_piece": True, "fill_holes": True}
    predict(trained, tmp_path, **options)
    run_here("evaluation", trained.bundle / "configs/evaluate.yaml", tmp_path, output_dir="run", **options)
    for mask in tmp_path.glob("predictions/*/*.png"):
        np.testing.assert_array_equal(
            read_mask(mask), read_mask(tmp_path / "run" / mask.relative_to(tmp_path))
        )
    scores = pd.read_csv(tmp_path / "run/scores.csv")
    assert (scores["pieces"].max(), scores["true_pieces"].max()) == (1, 2)


def test_a_file_store_is_refused_with_the_address_to_use(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "file:./mlruns")
    with pytest.raises(InputError, match="sqlite:///"):
        run_here("training", TRAIN, tmp_path, **BRIEF)
