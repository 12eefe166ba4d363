"""What every bundle must do, in the repository and once exported."""

import json
import shutil
import sys
import zipfile

import monai.bundle
import numpy as np
import onnxruntime
import pytest
import torch
from monai.bundle import ConfigParser, ConfigWorkflow

import monai_shapes
from monai_shapes.commands.cli import main
from tests.commands import BUNDLES, SEGMENTERS, bundle_command, read_mask, run_here, shell

NAMES = [*SEGMENTERS, "hbsn_signature"]


@pytest.fixture
def exported(request, tmp_path, monkeypatch):
    folder = tmp_path / request.param
    main(["export", request.param, str(folder)])
    monkeypatch.syspath_prepend(folder)
    return folder


def verify_network_and_properties(bundle):
    configs = bundle / "configs"
    monai.bundle.verify_net_in_out(
        "network_def", str(configs / "metadata.json"), str(configs / "inference.yaml"), device="cpu"
    )
    for kind, name in (("train", "train.yaml"), ("inference", "inference.yaml")):
        workflow = ConfigWorkflow(str(configs / name), workflow_type=kind, pretrained=False)
        workflow.initialize()
        assert workflow.check_properties() == []


@pytest.mark.parametrize("exported", NAMES, indirect=True)
def test_exported_bundles_pass_monais_checks(exported):
    assert "monai_shapes" not in "".join(path.read_text() for path in exported.glob("configs/*.yaml"))
    verify_network_and_properties(exported)


def test_a_trained_bundle_passes_monais_checks_and_loads(trained, monkeypatch):
    monkeypatch.syspath_prepend(trained.bundle)
    verify_network_and_properties(trained.bundle)
    network = ConfigParser(
        ConfigParser.load_config_file(trained.bundle / "configs/inference.yaml")
    ).network_def
    monai.bundle.load("bundle", network, bundle_dir=trained.run, device="cpu")
    saved = torch.load(trained.bundle / "models/model.pt", weights_only=True)
    torch.testing.assert_close(network.state_dict(), saved, check_stride=False)


def test_all_metadata_fits_monais_schema(trained, real_data):
    for bundle in [trained.bundle, *(BUNDLES / name for name in NAMES)]:
        schema = str(real_data / "monai-metadata-schema.json")
        monai.bundle.verify_metadata(str(bundle / "configs" / "metadata.json"), schema)
    metadata = json.loads((trained.bundle / "configs" / "metadata.json").read_text())
    assert set(metadata["network_data_format"]["outputs"]["pred"]["channel_def"].values()) == {
        "background",
        "cyst",
        "lesion",
    }


def test_public_classes_resolve_by_short_name_and_hide_none_of_monais():
    locator = ConfigParser().locator
    classes = [name for name in dir(monai_shapes) if isinstance(getattr(monai_shapes, name), type)]
    assert {"HBSNLoss", "RandConformald", "SPGNet", "LHMCFNet"} <= set(classes)
    for name in classes:
        assert locator.get_component_module_name(name) == getattr(monai_shapes, name).__module__


def test_a_zipped_bundle_works_elsewhere_without_the_package(trained, phantoms, tmp_path):
    main(["export", str(trained.run), str(tmp_path / "moved.zip")])
    zipfile.ZipFile(tmp_path / "moved.zip").extractall(tmp_path)
    (tmp_path / "monai_shapes.py").write_text("raise ImportError('not installed here')")
    config = tmp_path / "moved" / "configs" / "inference.yaml"
    shell(bundle_command("inference", config, dataset_dir=phantoms), tmp_path, HF_HUB_OFFLINE="1")
    mask, truth = (
        read_mask(root / "lesion/phantom_000.png") for root in (tmp_path / "predictions", phantoms / "masks")
    )
    assert (mask == truth).mean() > 0.95


def test_two_bundles_with_different_code_work_in_one_process(trained, phantoms, tmp_path):
    other = shutil.copytree(trained.bundle, tmp_path / "other")
    code = other / "scripts" / "data" / "plan.py"
    code.write_text(code.read_text().replace("np.greater(", "np.less_equal("))
    masks = []
    for bundle in (trained.bundle, other, trained.bundle):
        run_here(
            "inference",
            bundle / "configs/inference.yaml",
            tmp_path,
            dataset_dir=phantoms / "images/phantom_000.png",
        )
        masks.append(read_mask(tmp_path / "predictions/lesion/phantom_000.png"))
    np.testing.assert_array_equal(masks[0], ~masks[1])
    np.testing.assert_array_equal(masks[0], masks[2])


def test_export_leaves_a_used_folder_alone(tmp_path):
    (tmp_path / "mine.txt").write_text("mine")
    with pytest.raises(SystemExit, match="exists already"):
        main(["export", "spgnet", str(tmp_path)])
    assert [path.name for path in tmp_path.iterdir()] == ["mine.txt"]


@pytest.mark.slow
@pytest.mark.parametrize("name", SEGMENTERS)
def test_onnx_runtime_gives_the_same_masks(name, bundles, phantoms, tmp_path):
    bundle = bundles[name]
    command = [
        sys.executable,
        "-m",
        "monai.bundle",
        "onnx_export",
        "network_def",
        "--filepath",
        tmp_path / "model.onnx",
    ]
    command += ["--ckpt_file", "models/model.pt", "--meta_file", "configs/metadata.json"]
    shell([*command, "--config_file", "configs/inference.yaml"], bundle)
    image = phantoms / "images" / "phantom_000.png"
    run_here("inference", bundle / "configs/inference.yaml", tmp_path, dataset_dir=image)
    item = monai_shapes.LoadScand(plan=monai_shapes.load(bundle).plan)({"image": image})
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    [logits] = session.run(None, {session.get_inputs()[0].name: item["image"][None].numpy()})
    masks = monai_shapes.NativeMasksd()(item | {"pred": torch.tensor(logits[0]).sigmoid()})["masks"]
    assert masks.any()
    for structure, mask in zip(("cyst", "lesion"), masks, strict=True):
        assert (mask != read_mask(tmp_path / "predictions" / structure / "phantom_000.png")).sum() <= 1
