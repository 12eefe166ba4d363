"""A run folder that several jobs may fill, and that keeps to one set of settings."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import FileLock, Timeout

from ..data.dataset import LabelledData
from ..data.groups.duplicates import duplicate_pairs
from ..files import read_json, remove_leftovers, write_json
from ..reports.report import write_report
from ..reports.summary import summarise
from ..tables import read_table, write_table
from ..training.scoring import MAIN_TABLE
from ..version import __version__
from .claims import changed_settings, refuse_folder, training_alone
from .versions import FORMAT_VERSION, require_known_format

CONTENTS = ("run.json", "scores*.csv", "summary.json", "predictions", "report.html", "bundle", "fold_*")
LIBRARIES = ("monai", "torch", "numpy", "pytorch-ignite", "timm", "mlflow")


@dataclass(frozen=True)
class Run:
    folder: Path

    @property
    def record(self) -> dict[str, Any]:
        """`run.json`: what the first job started this run with."""
        record = read_json(self.folder / "run.json")
        require_known_format(record.get("format_version"), self.folder / "run.json")
        return record

    def lock(self, purpose: str = "run") -> FileLock:
        return FileLock(self.folder / f".{purpose}.lock")

    def claim(
        self,
        *,
        bundle: str,
        command: str,
        settings: dict[str, Any],
        data: LabelledData,
        splits: pd.DataFrame,
        notes: tuple[str, ...] = (),
    ) -> None:
        """Start the run, or make sure that the one in this folder is the same."""
        record = {
            "format_version": FORMAT_VERSION,
            "id": uuid.uuid4().hex,
            "bundle": bundle,
            "command": command,
            "settings": settings,
            "versions": {"monai-shapes": __version__} | {name: version(name) for name in LIBRARIES},
            "data": _describe(data, notes),
        }
        self.folder.mkdir(parents=True, exist_ok=True)
        with self.lock():
            if not (self.folder / "run.json").exists():
                refuse_folder(self.folder, self._foreign_files() or self._other_splits(splits))
            elif not (problems := _differences(self.record, record) or self._other_splits(splits)):
                record = self.record
            elif self._has_begun():
                refuse_folder(self.folder, problems)
            write_json(self.folder / "run.json", record)
            write_table(splits, self.folder / "splits.csv")

    def fold_folder(self, fold: int | str) -> Path:
        return self.folder / f"fold_{fold}"

    @contextmanager
    def holding(self, fold: int | str) -> Iterator[None]:
        with training_alone(self.lock(f"fold_{fold}"), f"fold {fold} in {self.folder}"):
            remove_leftovers(self.fold_folder(fold))
            yield

    def finish(self, fold: int | str, *, minutes: float) -> None:
        write_json(self.fold_folder(fold) / "finished.json", {"minutes": minutes})

    def finished_folds(self) -> list[int | str]:
        names = [path.parent.name.removeprefix("fold_") for path in self.folder.glob("fold_*/finished.json")]
        return [*sorted(int(name) if name.isdigit() else name for name in names)]

    def publish(self) -> dict[str, Any]:
        """Write the scores, the summary and the report of the folds finished so far. Hold `lock()`."""
        remove_leftovers(self.folder)
        folders = {fold: self.fold_folder(fold) for fold in self.finished_folds()}
        summaries = {}
        for name in sorted({path.stem for folder in folders.values() for path in folder.glob("scores*.csv")}):
            scores = pd.concat(read_table(folder / f"{name}.csv") for folder in folders.values())
            write_table(scores, self.folder / f"{name}.csv")
            summaries[name] = summarise(scores)
        summary = self.record | {
            "minutes": {
                str(k): read_json(folder / "finished.json")["minutes"] for k, folder in folders.items()
            },
            "scores": summaries.pop(MAIN_TABLE, {}),
            "readouts": {name.removeprefix(f"{MAIN_TABLE}_"): scores for name, scores in summaries.items()},
        }
        write_json(self.folder / "summary.json", summary)
        write_report(self.folder)
        return summary

    def _has_begun(self) -> bool:
        """A run that failed before its first epoch has nothing to lose, and may start with other settings."""
        try:
            for path in self.folder.glob(".fold_*.lock"):
                with FileLock(path, blocking=False):
                    pass
        except Timeout:
            return True
        return any(self.folder.glob("fold_*/*"))

    def _other_splits(self, splits: pd.DataFrame) -> list[str]:
        path, columns = self.folder / "splits.csv", ["case", "group", "fold"]
        stored = read_table(path).reindex(columns=columns) if path.exists() else splits[columns]
        same = stored.to_dict("list") == splits[columns].to_dict("list")
        return [] if same else ["its splits.csv has other cases, groups or folds"]

    def _foreign_files(self) -> list[str]:
        found = [path.name for pattern in CONTENTS for path in self.folder.glob(pattern)]
        return [f"it holds {', '.join(found)}, which no run wrote"] if found else []


def _describe(data: LabelledData, notes: tuple[str, ...]) -> dict[str, Any]:
    return {
        "name": data.name,
        "fingerprint": data.fingerprint,
        "cases": len(data.cases),
        "structures": list(data.structures),
        "channels": data.channels,
        "notes": [*data.notes, *notes],
        "duplicates": len({index for pair in duplicate_pairs(data) for index in pair}),
    }


def _differences(old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    before, now = ({"bundle": record["bundle"]} | record["settings"] for record in (old, new))
    if old["data"]["fingerprint"] != new["data"]["fingerprint"]:
        then, today = old["data"]["cases"], new["data"]["cases"]
        return [f"the images or masks have changed ({then} cases then, {today} now)"]
    return changed_settings(before, now)
