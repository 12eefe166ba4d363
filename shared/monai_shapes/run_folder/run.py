"""A run folder that several jobs may fill, and that keeps to one set of settings."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import FileLock, Timeout

from ..errors import InputError
from ..files import read_json, remove_leftovers, write_json
from ..tables import read_table, write_table
from ..version import require_known_format
from .migrations import stored_record
from .records import Record, differences

TEST_FOLDER = "test"
MAIN_TABLE = "scores"
CONFIDENCE_TABLE = "confidence"
MEASUREMENT_TABLES = ("measurements", "objects")
CONTENTS = (
    *("run.json", "scores*.csv", "summary.json", "predictions", "report.html", "bundle", "fold_*", "test"),
    *("checkpoint.pt", "history.csv"),
)


def read_summary(run_dir: Path) -> dict[str, Any]:
    path = run_dir / "summary.json"
    if not path.is_file():
        raise InputError(f"{run_dir} is not a run folder with a finished fold: it has no summary.json.")
    summary = read_json(path)
    require_known_format(summary.get("format_version"), path)
    return summary


@dataclass(frozen=True)
class Run:
    folder: Path

    @property
    def name(self) -> str:
        """The folder's; a test part is named after its run."""
        folder = self.folder.resolve()
        is_part = folder.name == TEST_FOLDER and (folder.parent / "run.json").exists()
        return f"{folder.parent.name} · {folder.name}" if is_part else folder.name

    @property
    def record(self) -> Record:
        """What the first job started this run with, or nothing."""
        if record := stored_record(self.folder):
            require_known_format(record.get("format_version"), self.folder / "run.json")
        return record or {}

    @property
    def splits(self) -> pd.DataFrame:
        return read_table(self.folder / "splits.csv")

    def lock(self, purpose: str = "run") -> FileLock:
        return FileLock(self.folder / f".{purpose}.lock")

    def claim(self, record: Record, splits: pd.DataFrame | None = None) -> None:
        """Start the run, or make sure that the one in this folder is the same."""
        if self.folder.is_file():
            raise InputError(f"{self.folder} is a file. Name a folder for the run.")
        self.folder.mkdir(parents=True, exist_ok=True)
        with self.lock():
            if not (old := self.record):
                self._refuse(self._foreign_files() or self._other_splits(splits))
            elif not (problems := differences(old, record) or self._other_splits(splits)):
                is_current = old["format_version"] == record["format_version"]
                record = (
                    old
                    if is_current
                    else record | {key: old[key] for key in ("id", "first_format") if key in old}
                )
            elif self.has_begun():
                self._refuse(problems)
            write_json(self.folder / "run.json", record)
            if splits is not None:
                write_table(splits, self.folder / "splits.csv")

    def fold_folder(self, fold: int | str) -> Path:
        return self.folder / f"fold_{fold}"

    @contextmanager
    def holding(self, fold: int | str) -> Iterator[None]:
        """Keep other processes out of a fold. The system lifts the lock if this one is killed."""
        try:
            held = self.lock(f"fold_{fold}").acquire(blocking=False)
        except Timeout as error:
            raise InputError(f"Another process is training fold {fold} in {self.folder}.") from error
        with held:
            remove_leftovers(self.fold_folder(fold))
            yield

    def finish(
        self,
        fold: int | str,
        *,
        minutes: float | None = None,
        device: str | None = None,
        precision: str | None = None,
    ) -> None:
        facts = {"minutes": minutes, "device": device, "precision": precision}
        write_json(self.fold_folder(fold) / "finished.json", facts)

    def finished_folds(self) -> list[int | str]:
        names = [path.parent.name.removeprefix("fold_") for path in self.folder.glob("fold_*/finished.json")]
        return [*sorted(int(name) if name.isdigit() else name for name in names)]

    def joined(self, name: str) -> pd.DataFrame:
        """A table of each finished fold, as one. Earlier releases wrote fewer, so it may lack folds."""
        paths = [self.fold_folder(fold) / f"{name}.csv" for fold in self.finished_folds()]
        parts = [read_table(path) for path in paths if path.is_file()] or [pd.DataFrame()]
        return pd.concat([part for part in parts if len(part)] or parts, ignore_index=True)

    def has_begun(self) -> bool:
        """A run that failed before its first epoch has nothing to lose, and may start with other settings."""
        try:
            for path in self.folder.glob(".fold_*.lock"):
                with FileLock(path, blocking=False):
                    pass
        except Timeout:
            return True
        return any(self.folder.glob("fold_*/*")) or (self.folder / "checkpoint.pt").exists()

    def _refuse(self, problems: list[str]) -> None:
        if problems:
            raise InputError(f"{self.folder} is in use: {'; '.join(problems)}. Choose another `output_dir`.")

    def _other_splits(self, splits: pd.DataFrame | None) -> list[str]:
        if splits is None or not (self.folder / "splits.csv").exists():
            return []
        columns = ["case", "group", "fold"]
        same = self.splits.reindex(columns=columns).to_dict("list") == splits[columns].to_dict("list")
        return [] if same else ["its splits.csv has other cases, groups or folds"]

    def _foreign_files(self) -> list[str]:
        found = [path.name for pattern in CONTENTS for path in self.folder.glob(pattern)]
        return [f"it holds {', '.join(found)}, which no run wrote"] if found else []
