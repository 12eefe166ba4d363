import os
from pathlib import Path

import pytest

# The tests run side by side, and so do the commands that they start.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

REPOSITORY = Path(__file__).parents[1]


@pytest.fixture(scope="session", autouse=True)
def private_cache_and_mlflow(tmp_path_factory):
    """The tests share one MLflow database, since making one takes seconds."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MONAI_SHAPES_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path_factory.mktemp('mlflow') / 'mlflow.db'}")
        yield


@pytest.fixture(scope="session")
def real_data():
    """The folder with busi/, kvasir/, isic/ and chest/, which may not be redistributed."""
    folder = Path(os.environ.get("MONAI_SHAPES_TEST_DATA", REPOSITORY.parent / "shared" / "data"))
    if not (folder / "busi").is_dir():
        pytest.skip("the real data sets are absent; name their folder in MONAI_SHAPES_TEST_DATA")
    return folder
