"""Kills, a full disk and a server that goes away."""

import os
import resource
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import pandas as pd
import psutil
import pytest
import torch
from mlflow import MlflowClient

from tests.commands import (
    TINY,
    TRAIN,
    bundle_command,
    free_port,
    kill_with_children,
    server,
    shell,
    wait_until,
)

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def own_mlflow(monkeypatch):
    monkeypatch.delenv("MLFLOW_TRACKING_URI")


def training(trained, **options):
    return bundle_command("training", TRAIN, output_dir="run", **trained.options | options)


def epochs_done(folder):
    history = folder / "history.csv"
    return len(history.read_text().splitlines()) - 1 if history.exists() else 0


def wait_for_an_epoch(run, fold):
    since = time.time()
    wait_until(lambda: any(path.stat().st_mtime > since for path in run.glob(f"{fold}/history.csv")), 60)


def curves(uri):
    """Each MLflow run's fold, status and steps of the loss."""
    client = MlflowClient(uri)
    runs = client.search_runs([client.get_experiment_by_name("monai-shapes").experiment_id])
    return sorted(
        (
            run.data.tags["fold"],
            run.info.status,
            sorted(p.step for p in client.get_metric_history(run.info.run_id, "loss")),
        )
        for run in runs
    )


def complete(epochs):
    return [*((str(fold), "FINISHED", [*range(1, epochs + 1)]) for fold in range(3)), ("all", "FINISHED", [])]


def test_a_run_killed_again_and_again_ends_exactly_as_an_uninterrupted_one(trained, tmp_path):
    run = tmp_path / "run"
    moments = {
        "while MLflow's database is made": lambda: (tmp_path / "mlflow.db.lock").exists(),
        "within an epoch": lambda: epochs_done(run / "fold_0") >= 1,
        "during a save": lambda: any(run.glob("fold_*/.partial-*.pt")),
        "while scoring": lambda: (run / "fold_1" / "model.pt").exists(),
        "while writing the report": lambda: (run / "summary.json").exists(),
    }
    for moment, has_come in moments.items():
        process = subprocess.Popen(training(trained), cwd=tmp_path)
        wait_until(lambda: has_come() or process.poll() is not None)  # noqa: B023
        process.kill()
        assert process.wait() == -signal.SIGKILL, moment
    assert "Fold 2 is finished already" in shell(training(trained), tmp_path).stdout
    assert not [*run.glob(".partial-*"), *run.glob("fold_*/.partial-*")]
    assert (run / "scores.csv").read_text() == (trained.run / "scores.csv").read_text()
    assert (run / "bundle/models/model.pt").read_bytes() == (trained.bundle / "models/model.pt").read_bytes()
    assert curves(f"sqlite:///{tmp_path / 'mlflow.db'}") == complete(20)


def test_ctrl_c_and_a_full_disk_stop_plainly_and_keep_the_last_epoch(trained, tmp_path):
    command, fold = training(trained, fold=0), tmp_path / "run" / "fold_0"
    process = subprocess.Popen(
        command,
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    )
    wait_until(lambda: epochs_done(fold) >= 1)
    process.send_signal(signal.SIGINT)
    assert process.communicate()[1].splitlines()[-1] == "Stopped. Run the same command again to go on."
    assert process.returncode == 130

    saved = (fold / "checkpoint.pt").read_bytes()
    full = subprocess.run(
        command,
        cwd=tmp_path,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (len(saved) // 2,) * 2),
    )
    assert full.stderr.splitlines()[-1].startswith("Error: [Errno 27]")
    assert (fold / "checkpoint.pt").read_bytes() == saved
    shell(command, tmp_path)
    assert (fold / "scores.csv").read_text() == (trained.run / "fold_0" / "scores.csv").read_text()


def test_folds_side_by_side_end_exactly_as_one_after_the_other_whoever_is_stopped(trained, tmp_path):
    """Each fold has one thread, as in `trained`."""
    run, command = tmp_path / "run", training(trained, workers=2)
    environment = os.environ | {"PYTHONUNBUFFERED": "1"}

    def start():
        """The command is held from its worker's birth until that is in a fold."""
        process = subprocess.Popen(
            command,
            cwd=tmp_path,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
        )
        next(line for line in process.stdout if "2 folds train at a time" in line)
        parent = psutil.Process(process.pid)
        wait_for_an_epoch(run, "fold_0")
        parent.suspend()
        [worker] = parent.children()
        wait_for_an_epoch(run, "fold_1")
        worker.suspend()
        parent.resume()
        return process, worker

    process, worker = start()
    process.send_signal(signal.SIGINT)
    assert process.communicate()[0].splitlines()[-1] == "Stopped. Run the same command again to go on."
    assert not worker.is_running()

    process, worker = start()
    process.kill()
    process.communicate()
    worker.resume()
    wait_until(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE)
    assert not (run / "fold_2" / "finished.json").exists()

    process, worker = start()
    worker.kill()
    assert "This process takes up its folds" in process.communicate()[0]
    assert process.returncode == 0
    assert (run / "scores.csv").read_text() == (trained.run / "scores.csv").read_text()
    assert curves(f"sqlite:///{tmp_path / 'mlflow.db'}") == complete(20)


@contextmanager
def mlflow_server(folder, port):
    command = [
        sys.executable,
        "-m",
        "mlflow",
        "server",
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
        "--workers",
        "1",
    ]
    command += ["--backend-store-uri", "sqlite:///server.db"]
    with server(
        command, folder, f"http://127.0.0.1:{port}/health", MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false"
    ) as process:
        yield process


def start_folds_together(trained, cwd):
    jobs = [subprocess.Popen(training(trained, fold=fold, epochs=2), cwd=cwd) for fold in range(3)]
    assert [job.wait() for job in jobs] == [0, 0, 0]
    assert len(pd.read_csv(cwd / "run" / "scores.csv")) == 24 * 2
    assert len(list((cwd / "run/bundle/models/folds").glob("*.pt"))) == 3


def test_folds_started_together_make_one_run_in_sqlite(trained, tmp_path):
    start_folds_together(trained, tmp_path)
    assert curves(f"sqlite:///{tmp_path / 'mlflow.db'}") == complete(2)


def test_a_server_gets_one_run_and_no_pictures_and_may_go_away(trained, tmp_path, monkeypatch):
    port = free_port()
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri := f"http://127.0.0.1:{port}")
    (later := tmp_path / "later").mkdir()
    with mlflow_server(tmp_path, port) as process:
        start_folds_together(trained, tmp_path)
        assert curves(uri) == complete(2)
        assert not [path for path in tmp_path.glob("mlartifacts/**/*") if path.is_file()]
        job = subprocess.Popen(training(trained, epochs=5), cwd=later, stdout=subprocess.PIPE, text=True)
        wait_until(lambda: epochs_done(later / "run" / "fold_0"))
        kill_with_children(process)
        assert "MLflow is not up to date" in job.communicate()[0]
        assert job.returncode == 0
    with mlflow_server(tmp_path, port):
        shell(training(trained, epochs=5, upload_pictures=True), later)
        assert curves(uri) == sorted(complete(2) + complete(5))
        assert list(tmp_path.glob("mlartifacts/**/report.html"))


def test_two_processes_share_each_fold_and_score_each_case_once(phantoms, tmp_path):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc_per_node=2"]
    torchrun += ["--master_addr=127.0.0.1", f"--master_port={free_port()}"]
    options = TINY | {
        "dataset_dir": phantoms,
        "output_dir": "run",
        "epochs": 20,
        "batch_size": 2,
        "device": "cpu",
    }
    output = shell(
        bundle_command("training", TRAIN, launcher=torchrun, **options), tmp_path, GLOO_SOCKET_IFNAME="lo"
    ).stdout
    assert output.count("Report:") == 1
    scores = pd.read_csv(tmp_path / "run" / "scores.csv")
    assert len(scores) == len(scores.drop_duplicates(["case", "structure"])) == 24 * 2
    assert scores["dice"].mean() > 0.6
    weights = torch.load(tmp_path / "run/bundle/models/model.pt", weights_only=True)
    assert weights["decoder.blocks.0.1.num_batches_tracked"] == 20 * 16 // (2 * 2)
    assert curves(f"sqlite:///{tmp_path / 'mlflow.db'}") == complete(20)
