from types import SimpleNamespace

import pytest

from monai_shapes import write_phantoms
from tests.commands import TINY, TRAIN, bundle_command, shell


@pytest.fixture(scope="session")
def phantoms(tmp_path_factory):
    """Non-square colour images with two structures that overlap."""
    return write_phantoms(tmp_path_factory.mktemp("data") / "café #1", count=24, colour=True, structures=2)


@pytest.fixture(scope="session")
def trained(tmp_path_factory, phantoms):
    """A cross-validation by the real command, started in a folder of its own."""
    home = tmp_path_factory.mktemp("home")
    options = TINY | {"dataset_dir": phantoms, "epochs": 20}
    result = shell(bundle_command("training", TRAIN, output_dir="run", **options), home)
    run = home / "run"
    return SimpleNamespace(home=home, run=run, bundle=run / "bundle", options=options, output=result.stdout)
