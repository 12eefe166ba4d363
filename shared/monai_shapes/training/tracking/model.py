"""Logging a trained bundle as an MLflow model."""

from pathlib import Path
from tempfile import TemporaryDirectory

import mlflow.pyfunc
from mlflow import MlflowClient
from mlflow.entities import LoggedModelOutput
from mlflow.models import Model

from ...bundle.export import PACKAGE_FOLDER
from ...files import read_json

LOADER = Path(__file__).with_name("monai_shapes_model.py")
NAME = "model"


def log_bundle(client: MlflowClient, experiment: str, run_id: str, bundle: Path) -> None:
    """The run has one model, whose files are replaced when the bundle has gained folds."""
    folds = str(read_json(bundle / "configs" / "metadata.json").get("folds"))
    found = client.search_logged_models([experiment], f"source_run_id = '{run_id}' AND name = '{NAME}'")
    model = found[0] if found else client.create_logged_model(experiment, NAME, run_id)
    if model.tags.get("folds") == folds:
        return
    with TemporaryDirectory() as folder:
        # MLflow would copy the weights here first, so an empty folder stands in for the bundle.
        (stand_in := Path(folder, "bundle")).mkdir()
        mlflow.pyfunc.save_model(
            saved := str(Path(folder, NAME)),
            loader_module=LOADER.stem,
            code_paths=[str(LOADER)],
            data_path=str(stand_in),
            pip_requirements=(PACKAGE_FOLDER / "requirements.txt").read_text().splitlines(),
            mlflow_model=Model(run_id=run_id, model_id=model.model_id),
        )
        client.log_model_artifacts(model.model_id, saved)
    client.log_model_artifacts(model.model_id, str(bundle), "data/bundle")
    client.finalize_logged_model(model.model_id, "READY")
    if not getattr(client.get_run(run_id).outputs, "model_outputs", None):
        client.log_outputs(run_id, [LoggedModelOutput(model.model_id, 0)])
    client.set_logged_model_tags(model.model_id, {"folds": folds})
