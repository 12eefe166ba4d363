"""A saved view of one run's folds in MLflow's UI, and the link that opens it."""

import json
import re
import shlex

from mlflow import MlflowClient

# MLflow draws a chart of every metric, and those with a prefix first. So the main curves have one too.
SECTION = "By epoch"
CURVES = {"loss": f"{SECTION}/Training loss", "val_dice": f"{SECTION}/Held-out Dice"}
COLUMNS = ("dice", "iou", "sensitivity", "precision", "hd95", "missed")
LOCAL_UI = "http://127.0.0.1:5000"
SQLITE = "sqlite:///"


def save_view(client: MlflowClient, experiment: str, run_folder_id: str) -> None:
    view = {
        "searchFilter": f"tags.run_folder_id = '{run_folder_id}'",
        "orderByKey": "tags.`mlflow.runName`",  # In any order but by date, the folds are not folded away.
        "orderByAsc": True,
        "selectedColumns": [
            "attributes.`Dataset`",
            "attributes.`Models`",
            *(f"metrics.`{name}`" for name in COLUMNS),
        ],
        "columnOrder": ["attributes.`Run Name`", *(f"metrics.`{name}`" for name in COLUMNS)],
        "chartsSearchFilter": SECTION,
    }
    client.set_experiment_tag(experiment, f"mlflow.sharedViewState.{run_folder_id}", json.dumps(view))


def directions(uri: str, experiment: str, run_folder_id: str) -> str:
    """The link; and for a database, the command that serves it. Neither holds a password."""
    page = f"/#/experiments/{experiment}/runs?workflowType=machine_learning&viewStateShareKey={run_folder_id}"
    if uri.startswith(("http://", "https://")):
        return f"MLflow: {re.sub(r'//[^/]*@', '//', uri).rstrip('/')}{page}"
    if uri.startswith("databricks"):
        return f"MLflow: experiment {experiment}"
    store = f" --backend-store-uri {shlex.quote(uri)}" if uri.startswith(SQLITE) else ""
    return (
        f"MLflow: {LOCAL_UI}{page}\n  once you have started: MLFLOW_DISABLE_TELEMETRY=true mlflow ui{store}"
    )
