"""Keeping an output folder to one training: one process at a time, and one set of settings."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from ..errors import InputError


def training_alone(lock: FileLock, subject: str) -> AbstractContextManager:
    """Keep other processes out. The system lifts the lock if this one is killed."""
    try:
        return lock.acquire(blocking=False)
    except Timeout as error:
        raise InputError(f"Another process is training {subject}.") from error


def changed_settings(before: dict[str, Any], now: dict[str, Any]) -> list[str]:
    return [
        f"`{name}` was {before.get(name)!r} and is now {now.get(name)!r}"
        for name in sorted(before | now)
        if before.get(name) != now.get(name)
    ]


def refuse_folder(folder: Path, problems: list[str]) -> None:
    if problems:
        raise InputError(f"{folder} is in use: {'; '.join(problems)}. Choose another `output_dir`.")
