"""The package as users install it, outside the checkout."""

import json
import site
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from monai_shapes import write_phantoms
from tests.commands import REPOSITORY, TINY, bundle_command, shell

pytestmark = pytest.mark.slow
OLDEST = ("numpy==1.26.4", "pydicom==2.4.4", "opencv-python-headless<4.12", "imagecodecs<2025.8")
OLDEST += ("pandas<2.3", "pytz", "ml_dtypes<0.6", "onnxruntime<1.24")


def environment_without_the_package(folder):
    """It borrows this one's libraries, since PyTorch is too large to install for each test."""
    venv.create(folder, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(folder)}))
    (packages / "libraries.pth").write_text("\n".join(site.getsitepackages()))
    python = folder / "bin" / "python"
    assert shell([python, "-c", "import monai_shapes"], folder, check=False).returncode
    return python


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_exports_trains_and_predicts(source, tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    python = environment_without_the_package(tmp_path / "environment")
    pip = [python, "-m", "pip", "install", "--no-deps", "--ignore-installed"]
    if source == "wheel":
        shell(["git", "clone", REPOSITORY, "clone"], tmp_path)
        shell([sys.executable, "-m", "build", "--outdir", "dist", "clone"], tmp_path)
        shell([*pip, *tmp_path.glob("dist/*.whl"), *OLDEST], tmp_path)
    else:
        shell([*pip, f"git+{REPOSITORY.as_uri()}"], tmp_path)
    shell([python.with_name("monai-shapes"), "export", "conformal_unet", "mine"], tmp_path)
    options = TINY | {"epochs": 4, "shape_loss": "hbsn", "fold": 0, "output_dir": "run"}
    # As on Windows, text files and the terminal are not UTF-8 unless the code says so.
    not_utf_8 = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = bundle_command("training", "mine/configs/train.yaml", launcher=[python], **options)
    shell(command, tmp_path, **not_utf_8)
    cli, images = python.with_name("monai-shapes"), write_phantoms(tmp_path / "new", count=2) / "images"
    assert r"\u03bb" in shell([cli, "train", "--help"], tmp_path, **not_utf_8).stdout
    assert "with PyTorch" not in shell([cli, "predict", "run", images], tmp_path, **not_utf_8).stdout
    assert len(list(tmp_path.glob("predictions/*/*.png"))) == 2
    assert json.loads((tmp_path / "run/summary.json").read_text())["scores"]["mean"]["all"]["dice"] > 0.7
    assert (tmp_path / "run/bundle/scripts/requirements.txt").read_text().startswith("torch")
