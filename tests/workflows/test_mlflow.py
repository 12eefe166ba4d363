import re
import shutil
import sys
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest
from mlflow import MlflowClient
from PIL import Image

import monai_shapes
from monai_shapes.run_folder.run import Run
from monai_shapes.training import tracking
from monai_shapes.training.tracking.view import directions
from tests.commands import free_port, server, shell


@pytest.fixture
def store(trained, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri := f"sqlite:///{trained.home / 'mlflow.db'}")
    return uri


def logged_runs(trained, uri):
    client = MlflowClient(uri)
    experiment = client.get_experiment_by_name("monai-shapes").experiment_id
    found = client.search_runs([experiment], f"tags.run_folder_id = '{Run(trained.run).record['id']}'")
    return {run.data.tags["fold"]: client.get_run(run.info.run_id) for run in found}


def test_names_tell_the_folds_apart_and_each_has_its_data_set_and_duration(trained, store, phantoms):
    runs = logged_runs(trained, store)
    assert {run.info.run_name for run in runs.values()} == {"run", *(f"run · fold {n}" for n in range(3))}
    assert [each.dataset.name for run in runs.values() for each in run.inputs.dataset_inputs] == [
        phantoms.name
    ] * 4
    seconds = pd.read_csv(trained.run / "fold_0" / "history.csv")["seconds"].sum()
    assert runs["0"].info.end_time - runs["0"].info.start_time > 900 * seconds


def test_the_logged_model_predicts_what_the_bundle_does(trained, store, phantoms):
    (output,) = logged_runs(trained, store)["all"].outputs.model_outputs
    model, path = mlflow.pyfunc.load_model(f"models:/{output.model_id}"), next(phantoms.glob("images/*"))
    expected = monai_shapes.load(trained.run).predict(path).masks
    assert expected["lesion"].any()
    np.testing.assert_equal(model.predict(np.array(Image.open(path))), expected)
    np.testing.assert_equal(model.predict(pd.DataFrame({"image": [str(path)] * 2})), [expected] * 2)


@pytest.mark.parametrize("upload_pictures", [False, True])
def test_a_remote_store_gets_the_model_and_names_only_when_asked(
    trained, tmp_path, monkeypatch, upload_pictures
):
    shutil.copy(trained.home / "mlflow.db", tmp_path / "remote.db")  # It spares making the tables.
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri := f"sqlite+pysqlite:///{tmp_path / 'remote.db'}")
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "remote")
    monkeypatch.chdir(tmp_path)
    with tracking.Tracker(Run(trained.run), [0], upload_pictures=upload_pictures) as tracker:
        pass
    client = MlflowClient(uri)
    runs = [client.get_run(run_id) for run_id in tracker.run_ids.values()]
    names = {runs[0].info.run_name, runs[0].inputs.dataset_inputs[0].dataset.name}
    assert bool(names & {"run", "café #1"}) == upload_pictures
    assert len(client.search_logged_models([tracker.experiment])) == upload_pictures
    assert any(tmp_path.rglob("*.pt")) == upload_pictures


def test_a_servers_link_holds_no_password():
    link = directions("https://me:p@ss@mlflow.example/team/", "7", "abc")
    assert link.startswith("MLflow: https://mlflow.example/team/#/experiments/7/runs?")


@pytest.mark.slow
def test_the_logged_model_runs_on_its_own_code_where_the_package_is_missing(
    trained, store, phantoms, tmp_path
):
    script = """if True:
        import importlib.util, sys, mlflow
        find = importlib.util.find_spec
        importlib.util.find_spec = lambda name, *more: None if name == "monai_shapes" else find(name, *more)
        masks = mlflow.pyfunc.load_model(sys.argv[1]).predict(sys.argv[2])
        print(masks["lesion"].any(), sys.modules["monai_shapes.api"].__file__)"""
    model = f"runs:/{logged_runs(trained, store)['all'].info.run_id}/model"
    output = shell([sys.executable, "-c", script, model, next(phantoms.glob("images/*"))], tmp_path).stdout
    assert re.search(r"True \S+/bundle/scripts/api\.py", output)


@pytest.mark.slow
def test_the_printed_link_opens_the_folds_and_a_few_charts_in_a_browser(trained, store, tmp_path):
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on the PATH")
    home = f"http://127.0.0.1:{(port := free_port())}"
    link = home + re.findall(r"MLflow: http://127.0.0.1:5000(\S+)", trained.output)[-1]
    command = [Path(sys.executable).with_name("mlflow"), "ui", "--workers", "1", "--port", str(port)]
    command += ["--backend-store-uri", store]
    with (
        server(command, tmp_path, f"{home}/health", MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false"),
        playwright.sync_playwright() as driver,
    ):
        browser = driver.chromium.launch(executable_path=chromium, args=["--disable-background-networking"])
        page = browser.new_page(viewport={"width": 2400, "height": 1600})
        page.set_default_timeout(120_000)
        page.route(lambda url: not url.startswith(home), lambda route: route.abort())
        page.goto(link)
        dice = logged_runs(trained, store)["2"].data.metrics["dice"]
        for text in ("run · fold 0", "run · fold 2", "café #1", f"{dice:.6f}"[:5]):
            page.get_by_text(text).first.wait_for()
        page.goto("about:blank")
        page.goto(f"{link}&compareRunsMode=CHART")
        page.get_by_role("heading", name="Training loss").first.wait_for()
        assert page.get_by_test_id("experiment-view-compare-runs-card").count() == 2
