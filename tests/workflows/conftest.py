import sys
from types import SimpleNamespace

import pytest

from monai_shapes import write_phantoms
from monai_shapes.commands.running import forget_scripts
from tests.commands import BUNDLES, SEGMENTERS, TINY, TRAIN, bundle_command, run_here, shell


@pytest.fixture(autouse=True)
def no_other_scripts(monkeypatch):
    """The repository's scripts/ and every bundle's code share one module name."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    forget_scripts()
    yield
    forget_scripts()


@pytest.fixture(scope="session")
def phantoms(tmp_path_factory):
    """Non-square colour images with two structures that overlap."""
    return write_phantoms(tmp_path_factory.mktemp("data") / "café #1", count=24, colour=True, structures=2)


@pytest.fixture(scope="session")
def trained(tmp_path_factory, phantoms):
    """A cross-validation by the real command, started in a folder of its own."""
    home = tmp_path_factory.mktemp("home")
    options = TINY | {"dataset_dir": phantoms, "epochs": 20}
    result = shell(
        bundle_command("training", TRAIN, output_dir="run", **options), home, MLFLOW_TRACKING_URI=""
    )
    run = home / "run"
    return SimpleNamespace(home=home, run=run, bundle=run / "bundle", options=options, output=result.stdout)


@pytest.fixture(scope="session")
def bundles(tmp_path_factory, phantoms):
    """Each segmentation bundle, briefly trained at its default size of network."""
    home = tmp_path_factory.mktemp("bundles")
    options = {"dataset_dir": phantoms, "pretrained": False, "image_size": 128, "batch_size": 4, "epochs": 7}
    for name in SEGMENTERS:
        run_here(
            "training", BUNDLES / name / "configs/train.yaml", home, output_dir=name, fold="none", **options
        )
    return {name: home / name / "bundle" for name in SEGMENTERS}
