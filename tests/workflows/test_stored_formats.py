"""Run folders and bundles of every format version must go on working.

Each sample was trained on phantoms by the release that introduced its version, and lacks only the HBSN
weights. Never make one again.
"""

import shutil
import zipfile
from pathlib import Path

import pytest
import yaml
from monai_shapes.run_folder.versions import FORMAT_VERSION, read_summary

from monai_shapes import InputError
from monai_shapes.files import read_json, write_json
from monai_shapes.reports.compare import compare
from monai_shapes.reports.report import write_report
from monai_shapes.tables import read_table
from tests.commands import TRAIN, read_mask, run_here


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def stored(request, tmp_path):
    zipfile.ZipFile(Path(__file__).with_name(f"format_{request.param}.zip")).extractall(tmp_path)
    return tmp_path


def test_a_stored_run_opens(stored):
    dice = read_summary(stored / "run")["scores"]["mean"]["all"]["dice"]
    assert f"{dice:.3f}" in write_report(stored / "run").read_text()
    assert f"{dice:.3f}" in str(compare([stored / "run", shutil.copytree(stored / "run", stored / "copy")]))


def test_a_stored_bundle_predicts_as_it_did_and_can_be_fine_tuned(stored):
    bundle = stored / "run" / "bundle"
    run_here("inference", bundle / "configs/inference.yaml", stored, dataset_dir="data", ensemble=False)
    case = read_table(stored / "run" / "splits.csv").query("fold == 0")["case"].iloc[0]
    now, then = (read_mask(root / f"predictions/foreground/{case}.png") for root in (stored, stored / "run"))
    assert (now != then).sum() <= 2 < then.sum()

    options = {"dataset_dir": "data", "init_from": bundle, "image_size": 64, "epochs": 1, "folds": 2}
    options["network_def"] = yaml.safe_load((bundle / "configs/train.yaml").read_text())["network_def"]
    options["network_def"]["_target_"] = "PyramidUNet"
    with pytest.raises(InputError, match="was trained on"):
        run_here("training", TRAIN, stored, **options)
    run_here("training", TRAIN, stored, fold="none", output_dir="tuned", **options)
    assert (stored / "tuned/bundle/models/model.pt").exists()


def test_a_later_format_asks_for_an_upgrade(stored):
    path = stored / "run" / "summary.json"
    write_json(path, read_json(path) | {"format_version": FORMAT_VERSION + 1})
    with pytest.raises(InputError, match="Upgrade"):
        read_summary(stored / "run")
