"""Mirroring a run folder into MLflow, from a thread, so that training never waits for it."""

import logging
import math
import os
import re
import threading
import time
from contextlib import nullcontext
from pathlib import Path
from types import TracebackType
from typing import Any

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import Dataset, DatasetInput, InputTag, Metric, Param

from ...bundle.options import PRIVATE
from ...errors import InputError
from ...files import atomic_path
from ...reports.summary import ALL, MEAN, flat_scores, summarise
from ...run_folder.run import MAIN_TABLE, Run, read_summary
from ...tables import read_table
from .model import log_bundle
from .view import CURVES, SQLITE, directions, save_view

logger = logging.getLogger(__name__)

KIND = {
    "mlflow.experimentKind": "custom_model_development"
}  # Else the UI opens on its pages for language models.
ARTIFACTS = ("report.html", "summary.json", "scores.csv", "measurements.csv", "splits.csv")
LONGEST_PARAMETER = 500
SECONDS_BETWEEN_UPDATES = 10
SECONDS_TO_WAIT_FOR_A_SERVER = 30


def tracking_uri() -> str:
    uri = os.environ.get("MLFLOW_TRACKING_URI") or f"{SQLITE}{Path('mlflow.db').resolve()}"
    if uri.startswith("file:") or ("://" not in uri and not uri.startswith("databricks")):
        raise InputError(
            f"MLFLOW_TRACKING_URI is {uri}, a folder, and MLflow no longer logs to folders. Name a database, "
            "such as sqlite:///mlflow.db, or a server; or leave it unset."
        )
    return uri


class Tracker:
    """Logs whatever the folder holds and the store lacks, so nothing is logged twice or lost."""

    def __init__(self, run: Run, folds: list[int | str], *, upload_pictures: bool) -> None:
        self.run, self.folds = run, folds
        self.uri = tracking_uri()
        self.is_local = self.uri.startswith(SQLITE)
        self.sends_pictures = self.is_local or upload_pictures
        self.run_ids: dict[int | str, str] = {}
        self.logged: dict[str, set[tuple[str, int]]] = {}
        self.closed: set[int | str] = set()
        finished = run.finished_folds()
        self.done_before = {*finished, ALL} if set(folds) <= set(finished) else set(finished)
        self.end_times: dict[int | str, int] = {}
        self.outcome = "RUNNING"
        self.failure: Exception | None = None
        self.is_uploading = False
        self.stopping = threading.Event()
        self.thread = threading.Thread(target=self._follow, daemon=True)

    def __enter__(self) -> "Tracker":
        if self.is_local:
            self._try_update(is_last=False)  # Its many imports are safer outside the thread.
        self.thread.start()
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self.outcome = "FINISHED" if kind is None else "KILLED" if kind is KeyboardInterrupt else "FAILED"
        self.stopping.set()
        self.thread.join(None if self.is_local else SECONDS_TO_WAIT_FOR_A_SERVER)
        while self.is_uploading and self.thread.is_alive():  # Weights take as long as they take.
            self.thread.join(1)
        if self.thread.is_alive() or self.failure:
            logger.warning(
                "MLflow is not up to date (%s). Everything is in %s; the same command logs it, "
                "without training again.",
                self.failure if self.is_local else "the server did not take it",
                self.run.folder,
            )
        elif kind is None:
            print(self._directions())

    def _directions(self) -> str:
        return directions(self.uri, self.experiment, self.run.record["id"])

    def _follow(self) -> None:
        while True:
            is_last = self.stopping.is_set()
            self._try_update(is_last)
            if is_last:
                return
            self.stopping.wait(SECONDS_BETWEEN_UPDATES)

    def _try_update(self, is_last: bool) -> None:
        try:
            self._update(is_last)
            self.failure = None
        except Exception as error:
            self.failure = error

    def _update(self, is_last: bool) -> None:
        if ALL not in self.run_ids:
            self._connect()
        finished = self.run.finished_folds()
        for fold in self.folds:
            if fold not in self.closed and (self.run.fold_folder(fold) / "history.csv").exists():
                self._log_curves(fold)
                if fold in finished:
                    self._close_fold(fold)
                elif is_last:
                    self._end(fold, self.outcome)
        if is_last:
            self._close_parent()

    def _connect(self) -> None:
        database = Path(self.uri.removeprefix(SQLITE))
        # Two processes that create one SQLite database together corrupt it, and so does a kill on the way.
        with FileLock(f"{database}.lock") if self.is_local else nullcontext():
            if self.is_local and not database.exists():
                with atomic_path(database) as partial:
                    MlflowClient(f"{SQLITE}{partial}").search_experiments()
            self.client = MlflowClient(self.uri)
            with self.run.lock("mlflow"):
                name = os.environ.get("MLFLOW_EXPERIMENT_NAME", "monai-shapes")
                found = self.client.get_experiment_by_name(name)
                self.experiment = (
                    found.experiment_id if found else self.client.create_experiment(name, tags=KIND)
                )
                self._open(ALL)
                save_view(self.client, self.experiment, self.run.record["id"])
        logger.info(self._directions())

    def _open(self, fold: int | str, seconds_trained: float = 0) -> str:
        """The MLflow run of a fold, or of them all, found again by the run folder's id."""
        if fold in self.run_ids:
            return self.run_ids[fold]
        record = self.run.record
        tags = {"run_folder_id": record["id"], "fold": str(fold)}
        query = " and ".join(f"tags.{key} = '{value}'" for key, value in tags.items())
        if found := self.client.search_runs([self.experiment], query):
            run_id = found[0].info.run_id
            if fold in self.done_before and found[0].info.status == "FINISHED":
                self.end_times[fold] = found[0].info.end_time
            self.client.update_run(run_id, "RUNNING")
        else:
            title = self.run.name if self.sends_pictures else f"{record['bundle']} {record['id'][:8]}"
            if fold != ALL:
                tags["mlflow.parentRunId"] = self.run_ids[ALL]
                title += " · all images" if fold == "none" else f" · fold {fold}"
            started = int(1000 * (time.time() - seconds_trained))
            run_id = self.client.create_run(self.experiment, started, tags, title).info.run_id
        self.client.log_inputs(run_id, [self._dataset(record["data"])])
        settings = {"bundle": record["bundle"], "fold": fold, "cases": record["data"]["cases"]}
        # MLflow refuses a second value, which an upgraded run folder could bring.
        stored = self.client.get_run(run_id).data
        settings |= {
            k: v for k, v in record["settings"].items() if k not in PRIVATE and _key(k) not in stored.params
        }
        self.client.log_batch(
            run_id,
            params=[Param(_key(key), str(value)[:LONGEST_PARAMETER]) for key, value in settings.items()],
        )
        self.logged[run_id] = {
            (key, point.step)
            for key in stored.metrics
            for point in self.client.get_metric_history(run_id, key)
        }
        self.run_ids[fold] = run_id
        return run_id

    def _dataset(self, data: dict[str, Any]) -> DatasetInput:
        """The data's name is its folder's, which stays here along with other file names."""
        name = data["name"] if self.sends_pictures else f"{data['cases']} images"
        dataset = Dataset(name, data["fingerprint"][:8], source_type="code", source='{"tags": {}}')
        return DatasetInput(dataset, [InputTag("mlflow.data.context", "training")])

    def _log(self, fold: int | str, points: dict[tuple[str, int], Any]) -> None:
        run_id = self._open(fold)
        now = int(time.time() * 1000)
        new = [
            Metric(key, value, now, step)
            for (key, step), value in points.items()
            if (key, step) not in self.logged[run_id] and math.isfinite(value)
        ]
        try:
            if new:
                self.client.log_batch(run_id, metrics=new)
        except Exception:
            del self.run_ids[fold]  # Some may have arrived: ask again.
            raise
        self.logged[run_id] |= {(metric.key, metric.step) for metric in new}

    def _log_curves(self, fold: int | str) -> None:
        history = read_table(self.run.fold_folder(fold) / "history.csv").set_index("epoch")
        self._open(fold, history["seconds"].sum())
        curves = {_key(name): curve for name, curve in history.to_dict().items()}
        curves |= {title: curves[name] for name, title in CURVES.items() if name in curves}
        self._log(fold, {(key, epoch): v for key, curve in curves.items() for epoch, v in curve.items()})

    def _log_scores(self, fold: int | str, summaries: dict[str, dict], step: int) -> None:
        for readout, summary in summaries.items():
            prefix = f"{readout}/" if readout else ""
            self._log(fold, {(prefix + name, step): value for name, value in flat_scores(summary).items()})

    def _close_fold(self, fold: int | str) -> None:
        folder = self.run.fold_folder(fold)
        tables = {path.stem.removeprefix(MAIN_TABLE).lstrip("_"): path for path in folder.glob("scores*.csv")}
        self._log_scores(fold, {name: summarise(read_table(path)) for name, path in tables.items()}, step=0)
        for pictures in ("overlays", "pictures"):
            if self.sends_pictures and (folder / pictures).is_dir():
                self.client.log_artifacts(self.run_ids[fold], str(folder / pictures), pictures)
        self._end(fold, "FINISHED")
        self.closed.add(fold)

    def _close_parent(self) -> None:
        with self.run.lock("mlflow"):
            if (self.run.folder / "report.html").exists():
                summary = read_summary(self.run.folder)
                if summary["scores"]:
                    # The step is the number of folds in the mean, so a later job's mean replaces this one.
                    step = len(summary["scores"][MEAN]) - 1
                    self._log_scores(ALL, {"": summary["scores"]} | summary["readouts"], step)
                if (self.run.folder / "test" / "summary.json").exists():
                    self._log_scores(ALL, {"test": read_summary(self.run.folder / "test")["scores"]}, step=0)
                if self.sends_pictures:
                    self._upload_results()
            self._end(ALL, self.outcome)

    def _upload_results(self) -> None:
        run_id, folder = self.run_ids[ALL], self.run.folder
        for path in filter(Path.exists, (folder / name for name in ARTIFACTS)):
            self.client.log_artifact(run_id, str(path))
        if self.outcome == "FINISHED":
            self.is_uploading = True
            with self.run.lock():
                log_bundle(self.client, self.experiment, run_id, folder / "bundle")

    def _end(self, fold: int | str, status: str) -> None:
        """A repeated command that trains nothing leaves the duration as it was."""
        self.client.set_terminated(self.run_ids[fold], status, self.end_times.get(fold))


def _key(name: str) -> str:
    return re.sub(r"[^\w\-. /]", ".", name)
