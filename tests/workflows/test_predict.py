"""`monai-shapes predict`, and ONNX Runtime beside PyTorch."""

import shutil
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import yaml

import monai_shapes
from monai_shapes.commands.cli import main
from monai_shapes.prediction.configured import prepare_onnx
from monai_shapes.prediction.onnx import exporting
from monai_shapes.prediction.onnx.engine import OnnxEngine
from monai_shapes.prediction.torch_engine import TorchEngine
from tests.commands import CLI, SEGMENTERS, read_mask, run_here, shell


@pytest.fixture(scope="module", autouse=True)
def own_cache(tmp_path_factory):
    """These exports would change the engine of other modules' tests."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MONAI_SHAPES_CACHE", str(tmp_path_factory.mktemp("exports")))
        yield


@pytest.fixture(scope="module")
def exported(trained, own_cache):
    prepare_onnx(trained.bundle)
    return trained.bundle


def predict(*words):
    main(["predict", *map(str, words)])


def dice(ones, others):
    ones, others = np.concatenate([m.ravel() for m in ones]), np.concatenate([m.ravel() for m in others])
    assert ones.any()
    return 2 * (ones & others).sum() / (ones.sum() + others.sum())


def files_in(folder):
    return sorted(path.relative_to(folder) for path in folder.rglob("*.*"))


def edited(bundle, folder, change):
    path = shutil.copytree(bundle, folder) / "configs" / "inference.yaml"
    change(content := yaml.safe_load(path.read_bytes()))
    path.write_text(yaml.safe_dump(content))
    return folder


def test_it_writes_what_run_inference_writes_and_loads_no_large_library(exported, phantoms, tmp_path):
    options = {"largest_piece": True, "flip_averaging": True, "save_probabilities": True, "spacing": 0.5}
    options["mirror"] = True  # Phantoms train without.
    words = [word for name, value in options.items() for word in (f"--{name}", str(value))]
    main(["export", str(exported), str(tmp_path / "moved.zip")])
    command = [CLI, "predict", "moved.zip", phantoms, "--output_dir", "fast #1", *words]
    output = shell(command, tmp_path, PYTHONPROFILEIMPORTTIME="1").stdout
    loaded = {line.rpartition("|")[2].strip() for line in output.splitlines()}
    assert "onnxruntime" in loaded
    assert not loaded & {"torch", "monai", "mlflow", "pandas", "pydicom", "nibabel", "scipy.special"}

    config = exported / "configs" / "inference.yaml"
    run_here("inference", config, tmp_path, dataset_dir=phantoms, engine="pytorch", **options)
    fast, usual = tmp_path / "fast #1", tmp_path / "predictions"
    assert files_in(fast) == files_in(usual)
    assert dice(*([read_mask(p) for p in sorted(root.glob("*/*.png"))] for root in (fast, usual))) >= 0.999
    for path in fast.glob("*/*.npy"):
        np.testing.assert_allclose(np.load(path), np.load(usual / path.relative_to(fast)), atol=1e-3)
    for table in ("review.csv", "measurements.csv", "objects.csv"):
        ours, theirs = (pd.read_csv(root / table, index_col=[0, 1]).sort_index() for root in (fast, usual))
        pd.testing.assert_frame_equal(ours, theirs, rtol=0.02, atol=0.01)


def test_load_uses_an_export_for_as_long_as_the_weights_and_the_network_stay(exported, phantoms, tmp_path):
    assert isinstance(monai_shapes.load(exported, device="cpu").engine, OnnxEngine)
    assert isinstance(monai_shapes.load(exported, engine="pytorch").engine, TorchEngine)
    assert isinstance(monai_shapes.load(exported, image_size=96).engine, TorchEngine)
    bundle = shutil.copytree(exported, tmp_path / "bundle")
    weights = torch.load(path := bundle / "models" / "model.pt")
    torch.save(weights | {"head.bias": weights["head.bias"] + 100}, path)
    assert isinstance(monai_shapes.load(bundle).engine, TorchEngine)
    before = files_in(bundle)
    predict(bundle, phantoms / "images" / "phantom_000.png", "--output_dir", tmp_path / "out")
    assert read_mask(tmp_path / "out" / "cyst" / "phantom_000.png").all()
    assert isinstance(monai_shapes.load(bundle, device="cpu").engine, OnnxEngine)
    assert files_in(bundle) == before  # It may be read-only.


def test_a_customised_config_is_honoured_on_pytorch(exported, phantoms, tmp_path, caplog):
    step = {"_target_": "Lambdad", "keys": "pred", "func": "$lambda p: p * 0 + 1"}
    bundle = edited(exported, tmp_path / "b", lambda c: c["postprocessing"]["transforms"].insert(0, step))
    predict(bundle, phantoms / "images" / "phantom_000.png", "--output_dir", tmp_path / "out")
    assert "predicts with PyTorch, because its config has a customised `postprocessing`" in caplog.text
    assert read_mask(tmp_path / "out" / "cyst" / "phantom_000.png").all()


def test_a_model_that_differs_from_its_network_is_not_kept(trained, phantoms, tmp_path, caplog, monkeypatch):
    monkeypatch.setenv("MONAI_SHAPES_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(exporting, "run", lambda session, image: 2.0)
    predict(trained.run, phantoms / "images" / "phantom_000.png", "--output_dir", tmp_path / "out")
    assert "predicts with PyTorch, because its ONNX model differs" in caplog.text
    assert read_mask(tmp_path / "out" / "lesion" / "phantom_000.png").any()
    assert not list(tmp_path.glob("cache/**/*.onnx"))


def test_without_a_cache_it_predicts_on_pytorch(trained, phantoms, tmp_path, caplog, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("MONAI_SHAPES_CACHE", str(tmp_path / "file" / "cache"))
    predict(trained.run, phantoms / "images" / "phantom_000.png", "--output_dir", tmp_path / "out")
    assert "predicts with PyTorch, because the cache cannot hold" in caplog.text
    assert read_mask(tmp_path / "out" / "lesion" / "phantom_000.png").any()


def test_a_bundle_of_format_1_predicts_its_stored_masks(tmp_path, caplog):
    zipfile.ZipFile(Path(__file__).with_name("format_1.zip")).extractall(tmp_path)
    predict(tmp_path / "run", tmp_path / "data", "--output_dir", tmp_path / "out")
    assert "with PyTorch" not in caplog.text
    stored = sorted(tmp_path.glob("run/predictions/foreground/*.png"))
    now = [read_mask(tmp_path / "out" / "foreground" / path.name) for path in stored]
    assert dice(now, map(read_mask, stored)) >= 0.999


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--ensembel", "False"], "nearest is `ensemble`"),
        (["--batch_size", "0"], "`batch_size` must be"),
        (["--engine", "tensorrt"], "`engine` must be"),
        (["--device", "gpu"], "`device` must be"),
        (["--save_contours"], "SPGNet"),
    ],
)
def test_mistakes_end_in_one_line(exported, phantoms, tmp_path, words, message):
    with pytest.raises(SystemExit, match=message):
        predict(exported, phantoms, "--output_dir", tmp_path, *words)
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
@pytest.mark.parametrize("name", [*SEGMENTERS, "foundation"])
def test_the_engines_agree(name, bundles, phantoms, tmp_path, monkeypatch):
    if not (bundle := bundles.get(name)):
        monkeypatch.chdir(tmp_path)
        options = {"preset": name, "pretrained": False, "image_size": 64, "epochs": 8, "fold": "none"}
        bundle = monai_shapes.cross_validate(phantoms, **options).folder
    contours = {"save_contours": name == "spgnet"}
    models = [monai_shapes.load(bundle, engine=engine, **contours) for engine in ("onnx", "pytorch")]
    assert isinstance(models[0].engine, OnnxEngine)
    ours, theirs = ([m.predict(image) for image in sorted(phantoms.glob("images/*"))] for m in models)
    assert dice(*([result.stack for result in results] for results in (ours, theirs))) >= 0.999
    for one, other in zip(ours, theirs, strict=True) if name == "spgnet" else ():
        np.testing.assert_allclose(one.votes.contours, other.votes.contours, atol=1e-3)
